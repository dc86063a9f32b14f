"""Real databases, Redis and proxies on loopback, with their data in a temporary folder."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pymysql
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from deploy.install import PROGRAMS, Program
from tests.support.ports import spare_port
from tests.support.waiting import until


def program(name):
    path = PROGRAMS[name].find()
    assert path, f"{name} is not installed; `make test` installs it"
    return Path(path).resolve() if name == "postgresql" else Path(path)


class Server:
    # The databases refuse to run as root.
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    env = None

    def __enter__(self):
        self.port = spare_port()
        self.folder = Path(tempfile.mkdtemp(prefix="crawl-test-", dir="/tmp"))
        if self.account:
            shutil.chown(self.folder, self.account["user"])
        self.process = None
        try:
            self.initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def initialise(self):
        pass

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                env=self.env,
                **self.account,
            )
        until(self._ready, f"{type(self).__name__} to answer")

    def kill(self):
        """Kill the server and its children with no chance to clean up, like a power cut."""
        if self.process is None or self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)  # so that it starts no more children
        children = psutil.Process(self.process.pid).children(recursive=True)
        for process in (self.process, *children):
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()
        until(lambda: not any(map(is_alive, children)), "its children to end")

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, **self.account)
        assert done.returncode == 0, done.stdout + done.stderr

    def _ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(
            psycopg.Error,
            pymysql.Error,
            redis.RedisError,
            ConnectionError,
            BotoCoreError,
            ClientError,
        ):
            self.ping()
            return True
        return False


class DatabaseServer(Server):
    def ping(self):
        self.execute("SELECT 1")

    def new_database(self, options=""):
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


class PostgreSQL(DatabaseServer):
    def __init__(self, *, fsync=True):
        self.fsync = fsync

    def initialise(self):
        self._run(program("postgresql"), "-D", "data", "-U", "crawl", "-E", "UTF8", "--no-sync")

    def command(self):
        # The time zone is not UTC, to show that the product does not depend on it.
        options = ["-k", "", "-c", "timezone=Asia/Tokyo", "-c", "shared_buffers=32MB"]
        options += ["-c", f"fsync={self.fsync}"]
        server = program("postgresql").with_name("postgres")
        return [server, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), *options]

    def url(self, name):
        return f"postgresql://crawl@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)  # unlike SIGKILL, this frees shared memory
            self.process.wait()
        super().__exit__()


class PgBouncer(Server):
    """A pooler in transaction mode, with ``size`` connections to each database of ``server``."""

    def __init__(self, server, size):
        self.server, self.size = server, size

    def initialise(self):
        # A copy, because the user that runs it may have no access to the virtual environment.
        self.program = shutil.copy(program("pgbouncer"), self.folder)
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.server.port}", "[pgbouncer]"]
        lines += ["listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir ="]
        lines += ["auth_type = trust", "auth_file = users", "pool_mode = transaction"]
        lines += [f"default_pool_size = {self.size}", "server_round_robin = 1"]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "users").write_text('"crawl" ""\n')

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def new_database(self):
        return self.server.new_database().replace(f":{self.server.port}/", f":{self.port}/")

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


class MariaDB(DatabaseServer):
    def initialise(self):
        login = "--auth-root-authentication-method=normal"
        self._run(program("mariadb"), *self._options(), login, "--skip-test-db")

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", "--default-time-zone=+09:00"]
        network.append(f"--socket={self.folder}/socket")
        # Commits are not synced to disk. They still survive a kill of the server.
        no_sync = "--innodb-flush-log-at-trx-commit=2"
        return [Program(("mariadbd",), {}, "").find(), *self._options(), *network, no_sync]

    def _options(self):
        # Each server has its own tmpdir, because at start-up it deletes the temporary tables there.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", *folders, "--innodb-log-file-size=16M"]

    def url(self, name):
        return f"mysql://root@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with pymysql.connect(host="127.0.0.1", port=self.port, user="root") as connection:
            connection.cursor().execute(statement)


class Redis(Server):
    def __init__(self, *options):
        self.options = options

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def command(self):
        storage = ["--save", "", "--appendonly", "yes", *self.options]
        return [program("redis"), "--bind", "127.0.0.1", "--port", str(self.port), *storage]

    def ping(self):
        with redis.Redis.from_url(self.url) as client:
            client.ping()

    def keys(self, pattern):
        with redis.Redis.from_url(self.url) as client:
            return client.keys(pattern)

    def wipe(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class Minio(Server):
    account = {}
    key, secret = "crawler", "wJalr/K7MDENG+secret"
    env = {
        "PATH": os.defpath,
        "MINIO_ROOT_USER": key,
        "MINIO_ROOT_PASSWORD": secret,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    def command(self):
        place = ["--config-dir", "config", "--address", f"127.0.0.1:{self.port}"]
        return [program("minio"), "server", "--quiet", *place, "data"]

    def initialise(self):
        self.s3 = Session().create_client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.key,
            aws_secret_access_key=self.secret,
            config=Config(retries={"total_max_attempts": 1}),
        )

    def ping(self):
        self.s3.list_buckets()

    def new_bucket(self):
        self.s3.create_bucket(Bucket=(name := f"test-{secrets.token_hex(4)}"))
        return f"s3://{self.key}:{self.secret}@{name}/pages?endpoint={self.endpoint}"


class Tinyproxy(Server):
    """A proxy that connects from its own address, ``exit``, so a site can tell which was used."""

    password = "hunter2secret"

    def __init__(self, number, *extra_config):
        self.exit, self.extra_config = f"127.0.1.{number}", extra_config

    @property
    def line(self):
        return f"127.0.0.1:{self.port}:customer:{self.password}"

    def initialise(self):
        lines = [f"Port {self.port}", "Listen 127.0.0.1", f"Bind {self.exit}", "LogLevel Error"]
        lines += [f"BasicAuth customer {self.password}", *self.extra_config]
        (self.folder / "conf").write_text("\n".join(lines) + "\n")

    def command(self):
        return [program("tinyproxy"), "-d", "-c", "conf"]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


def is_alive(process):
    """Return whether a process, given as a psutil object or a pid, is running and not a zombie."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
