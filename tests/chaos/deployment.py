"""The cluster of a chaos run. Each scheduler and node is a host, and the disks can be filled."""

import shutil
import subprocess
from contextlib import ExitStack, suppress

import psycopg

from tests.chaos.network import Network
from tests.support.clock import Clock
from tests.support.cluster import BIN, Api, Cluster, Service
from tests.support.servers import PostgreSQL, Redis
from tests.support.small_disk import SmallDisk
from tests.support.waiting import until

DATABASE_ADDRESS, REDIS_ADDRESS = "10.99.0.2", "10.99.0.3"
PORT = 6800
DISK_MEGABYTES = 4096
SLOTS = 4
CLOCK_STEP = 3600
BROWSER = "browser-host"  # the label of the nodes that do not run under libfaketime
CANARY = "canary"
EPHEMERAL = "b"
STRUCK_NODES = ("a", EPHEMERAL, "c")
# Chromium raises its own priority if it may.
LOW_PRIORITY = ["setpriv", "--inh-caps=-sys_nice", "--bounding-set=-sys_nice", "nice"]


class Disk(SmallDisk):
    """A large tmpfs that shrinks before it is filled, so that filling it takes no time."""

    def __init__(self, folder):
        super().__init__(folder, DISK_MEGABYTES)

    def fill(self):
        self._resize(shutil.disk_usage(self.folder).used // 2**20 + 32)
        super().fill()

    def free(self):
        self._resize(DISK_MEGABYTES)
        super().free()

    def _resize(self, megabytes):
        subprocess.run(["mount", "-o", f"remount,size={megabytes}m", self.folder], check=True)


class NetworkedPostgreSQL(PostgreSQL):
    def __init__(self, disk):
        super().__init__()
        self._data = disk.folder / "postgresql"

    def initialise(self):
        self._data.mkdir()
        if self.account:
            shutil.chown(self._data, self.account["user"])
        (self.folder / "data").symlink_to(self._data)
        super().initialise()
        (self._data / "pg_hba.conf").write_text("host all all 0.0.0.0/0 trust\n")

    def revive(self):
        """Start the server again if it has given up, as it does when it cannot write its log."""

        def is_up():
            if self.process.poll() is not None:
                self.start()
            with suppress(psycopg.Error):
                self.ping()
                return True
            return False

        until(is_up, "PostgreSQL to recover")

    def command(self):
        return [*super().command(), "-h", f"127.0.0.1,{DATABASE_ADDRESS}"]


class Deployment(Cluster):
    """Two schedulers on PostgreSQL or one on SQLite, three nodes, and the canary's own node.

    ``hosts``, ``clocks`` and ``disks`` are keyed by the Service that has each.
    """

    def __init__(self, folder, database):
        super().__init__(folder, schedulers=0)
        self._on_sqlite = database == "sqlite"
        self.hosts, self.clocks, self.disks = {}, {}, {}
        self.database = None

    def __enter__(self):
        with ExitStack() as stack:
            self._enter = stack.enter_context
            self.network = self._enter(Network())
            self._start_stores()
            try:
                self._start_schedulers()
                self._start_nodes()
            except BaseException:
                super().__exit__()
                raise
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        try:
            super().__exit__()  # before the disks and clocks of its processes are removed
        finally:
            self._stack.__exit__(*error)

    def _start_stores(self):
        options = ["--bind", "127.0.0.1", REDIS_ADDRESS, "--protected-mode", "no"]
        self.redis = self._enter(Redis(*options))
        self.archive_disk = self._enter(Disk(self.folder / "archive"))
        self.database_disk = self._enter(Disk(self.folder / "database"))
        self.database_clock = self._enter(Clock())
        self.env |= {
            "CRAWL_REDIS_URL": self.redis.url.replace("127.0.0.1", REDIS_ADDRESS),
            "CRAWL_LOST_AFTER": "3s",
            "CRAWL_PAGE_IDLE": "5s",
            "CRAWL_ALLOW_NETWORKS": "10.99.0.0/24",
        }
        self.database_url = f"sqlite:///{self.database_disk.folder}/crawl.db"
        if not self._on_sqlite:
            self.database = self._enter(NetworkedPostgreSQL(self.database_disk))
            self.database_clock.drive_postgresql(url := self.database.new_database())
            self.env["CRAWL_DATABASE_URL"] = url.replace("127.0.0.1", DATABASE_ADDRESS)
            self.database_url = url

    def _start_schedulers(self):
        hosts = [self.network.add_host() for _ in range(1 if self._on_sqlite else 2)]
        self.urls = [f"http://{host.address}:{PORT}" for host in hosts]
        self.env["CRAWL_URL"] = ",".join(self.urls)
        self.api = Api(self.urls, self.token, timeout=20)
        folder = self.database_disk.folder if self._on_sqlite else self.folder
        for number, (host, url) in enumerate(zip(hosts, self.urls, strict=True)):
            clock = self.database_clock if self._on_sqlite else self._enter(Clock())
            command = ["serve", "--dir", folder, "--port", str(PORT)]
            self.schedulers.append(self._start(f"scheduler-{number}", host, command, {}, clock))
            self.wait_for_scheduler(url)
        self.api.limit("*", rate="1000/s", concurrency=50)

    def _start_nodes(self):
        env = {"CRAWL_TOKEN": self.api.new_token("node")}
        usual = ["--slots", str(SLOTS)]
        for name, options, clock in (
            ("a", [*usual, "--label", BROWSER], None),
            (EPHEMERAL, [*usual, "--label", BROWSER, "--ephemeral", "--drain-timeout", "5s"], None),
            ("c", usual, self._enter(Clock())),
            (CANARY, ["--slots", "2", "--label", CANARY, "--reserve", f"{CANARY}=2"], None),
        ):
            disk = self._enter(Disk(self.folder / name))
            command = ["node", "--dir", name, "--name", name, *options]
            node = self._start(name, self.network.add_host(), command, env, clock)
            self.nodes[name], self.disks[node] = node, disk
        until(lambda: all(map(self.api.node, self.nodes)), "the nodes to join")

    def _start(self, name, host, arguments, env, clock):
        command = [*host.prefix, BIN / "crawlctl", *arguments, "--host", host.address]
        if name in STRUCK_NODES:  # on real machines, their jobs would not slow the other hosts
            command = [*LOW_PRIORITY, *command]
        service = Service(name, command, self.env | env | (clock.env if clock else {}), self.folder)
        self.hosts[service] = host
        if clock and clock is not self.database_clock:
            self.clocks[service] = clock
        return service
