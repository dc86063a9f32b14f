"""Everything that a node needs from scrapyd and that scrapyd does not document.

Each has a contract test in tests/scheduler/node/test_scrapyd_internals.py.
"""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from scrapyd import interfaces
from scrapyd.eggstorage import FilesystemEggStorage
from scrapyd.jobstorage import SqliteJobStorage
from scrapyd.poller import QueuePoller
from scrapyd.scheduler import SpiderScheduler
from scrapyd.website import Root
from twisted.application.service import Application, Service


class NodeConfig:
    """Wraps scrapyd's ``Config``, which has no public way to override an option."""

    def __init__(self, config: Any, **overrides: object) -> None:
        self._config, self.overrides = config, overrides

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)

    def get(self, option: str, default: object = None) -> str:
        is_set = option in self.overrides
        return str(self.overrides[option] if is_set else self._config.get(option, default))

    def getint(self, option: str, default: int | None = None) -> int:
        return int(self.get(option, default))

    def getboolean(self, option: str, default: bool | None = None) -> bool:
        is_set = option in self.overrides
        return bool(self.overrides[option] if is_set else self._config.getboolean(option, default))

    def items(self, section: str, default: object = None) -> Any:
        # scrapyd would list the projects in [settings] of any scrapy.cfg that happens to be near.
        return [] if section == "settings" else self._config.items(section, default)

    def keep_files_in(self, folder: Path) -> None:
        self.overrides["items_dir"] = ""
        for name in ("eggs", "logs", "dbs"):
            (folder / name).mkdir(exist_ok=True)
            self.overrides[f"{name}_dir"] = folder / name


@dataclass
class JobRecord:
    """The fields of a job that scrapyd's pages, API and job storage read."""

    project: str
    spider: str
    job: str
    pid: int | None = None
    start_time: datetime = field(default_factory=datetime.now)  # scrapyd expects local time
    end_time: datetime | None = None


class BaseLauncher(Service):
    """scrapyd finds its launcher by this name, and reads ``processes`` and ``finished``."""

    def __init__(self, app: Any) -> None:
        self.name = "launcher"
        self.processes: dict[int, Any] = {}  # a JobRecord for each slot in use
        self.finished = app.getComponent(interfaces.IJobStorage)


class Scrapyd:
    """scrapyd's components and web pages, assembled as its own ``application`` does it."""

    def __init__(self, config: NodeConfig) -> None:
        self._eggs = Path(config.get("eggs_dir"))
        self.poller, self._scheduler = QueuePoller(config), SpiderScheduler(config)
        self.app = Application("Scrapyd")  # type: ignore[no-untyped-call]
        self.app.setComponent(interfaces.ISpiderScheduler, self._scheduler)
        self.app.setComponent(interfaces.IPoller, self.poller)
        self.app.setComponent(interfaces.IJobStorage, SqliteJobStorage(config))
        self.app.setComponent(interfaces.IEggStorage, FilesystemEggStorage(config))
        self.root = Root(config, self.app)

    def update_projects(self) -> None:
        self.root.update_projects()

    def enqueue(self, project: str, spider: str, job: str, version: str) -> None:
        """Queue a job, and start it at once if a slot is free. Its egg need not be here yet."""
        if project not in self.poller.queues:
            (self._eggs / project).mkdir(parents=True, exist_ok=True)  # each folder gets a queue
            self.update_projects()
        self._scheduler.schedule(project, spider, _job=job, _version=version)
        self.poller.poll()
