"""The node's copies of releases: downloads, unpacks, checks and prunes their eggs."""

import hashlib
import io
import shutil
import stat
import tempfile
import time
import zipfile
from collections.abc import Collection
from pathlib import Path

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.masking import Mask
from crawlplatform.protocol import PREFIX, EggCheck, Inspection, ReleaseRef
from scheduler.files import publish_folder
from scheduler.node import working_folders
from scheduler.node.libraries import LibraryCache
from scheduler.node.processes import kill_tagged
from scheduler.node.runner_process import RunnerProcess
from scheduler.node.spawning import Spawner

MAX_TRACEBACK_BYTES = 16_000
KEEP_UNUSED_SECONDS = 3600


class EggCache:
    """Unpacks each egg to PROJECT/RELEASE.egg/, so that ``__file__`` and C extensions work."""

    def __init__(self, folder: Path, scheduler: Client, spawner: Spawner, tag: str) -> None:
        self._folder, self._scheduler, self._spawner, self._tag = folder, scheduler, spawner, tag
        self._checks: dict[Path, RunnerProcess] = {}
        self._scratch = folder.with_name("scratch")
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(exist_ok=True)
        self.libraries = LibraryCache(folder.with_name("libraries"), self._scratch, tag)

    def path(self, release: ReleaseRef) -> Path:
        return self._folder / release.project / f"{release.id}.egg"

    def fetch(self, release: ReleaseRef) -> Path:
        path = self.path(release)
        if not path.is_dir():
            with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
                unpacked = self._unpack(release, Path(scratch))
                path.parent.mkdir(parents=True, exist_ok=True)
                publish_folder(unpacked, path)
        path.touch()
        return path

    def prune(self, wanted: Collection[ReleaseRef]) -> None:
        """Delete the eggs and libraries that are not wanted and have not been used lately."""
        eggs = set(self._folder.glob("*/*.egg")) - set(map(self.path, wanted))
        for path in eggs | self.libraries.unused(wanted):
            if time.time() - path.stat().st_mtime > KEEP_UNUSED_SECONDS:
                # Moved away first, so that no attempt finds a half-deleted folder.
                shutil.rmtree(path.rename(self._scratch / path.name), ignore_errors=True)

    def abort(self) -> None:
        """Kill the egg checks and the runs of pip that are in progress."""
        for runner in list(self._checks.values()):
            runner.tree.kill()
        kill_tagged(self._tag)

    def check(self, request: EggCheck) -> Inspection:
        """Install a new release's libraries, import its egg, and report its spiders or error."""
        try:
            release = self.libraries.resolve(request.release, request.preferred)
        except InvalidError as error:
            return Inspection(error=str(error))
        folder = self.libraries.ensure_installed(release)
        found = self._inspect(request, folder)
        found.pins, found.error = release.pins, Mask(request.secrets.values())(found.error)
        found.set_aside = self.libraries.set_aside(release, request.locked, folder)
        return found

    def _inspect(self, request: EggCheck, libraries: Path | None) -> Inspection:
        """Import the egg in a separate process with a time limit, since it may crash or hang."""
        # Windows keeps a killed process's files locked for a moment.
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            egg, result = self._unpack(request.release, scratch), scratch / "inspection.json"
            working_folders.prepare(scratch / "work", egg, working_folders.read_manifest(egg))
            with (scratch / "output").open("w+b") as output:
                runner = self._checks[scratch] = RunnerProcess(
                    self._spawner,
                    egg,
                    ["check", str(result), str(request.timeout_seconds)],
                    project=request.release.project,
                    tag=f"{self._tag}{scratch.name}|",
                    cwd=scratch / "work",
                    log=output,
                    libraries=libraries,
                    secrets=request.secrets,
                )
                runner.start()
                in_time = runner.ended.wait(request.timeout_seconds)
                report = self._checks.pop(scratch).finish()
                output.seek(max(0, output.seek(0, io.SEEK_END) - MAX_TRACEBACK_BYTES))
                printed = output.read().decode(errors="replace").replace(f"{egg}/", "").strip()
            if result.exists():
                found = Inspection.model_validate_json(result.read_bytes())
                found.runtime = found.runtime if (egg / "crawlplatform").is_dir() else ""
                return found
        if in_time:
            return Inspection(
                error=printed or f"Importing it ended with {report.signal or report.code}."
            )
        return Inspection(
            error=f"Importing it took over {request.timeout_seconds:g}s. Move slow work out of "
            f"module level, or raise CRAWL_DEPLOY_TIMEOUT.\n{printed}"
        )

    def _unpack(self, release: ReleaseRef, scratch: Path) -> Path:
        egg = self._scheduler.send("GET", f"{PREFIX}/releases/{release.id}/egg").data
        if hashlib.sha256(egg).hexdigest() != release.sha256:
            raise UnavailableError(f"the egg of release {release.id} was damaged in transit")
        target = scratch / f"{release.id}.egg"
        with zipfile.ZipFile(io.BytesIO(egg)) as archive:
            for member in archive.infolist():
                path = Path(archive.extract(member, target))  # never outside the target
                if member.external_attr >> 16 & stat.S_IXUSR:
                    path.chmod(path.stat().st_mode | stat.S_IXUSR)
        # An egg without a name on sys.path makes importlib.metadata raise for every caller.
        if not (metadata := target / "EGG-INFO" / "PKG-INFO").exists():
            metadata.write_text(f"Metadata-Version: 2.1\nName: {release.project}\nVersion: 0\n")
        return target
