"""deploy/docker. Without a Docker engine, the services' own commands run as plain processes."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from redis import AuthenticationError, Redis

from crawlplatform.errors import ForbiddenError
from deploy.docker.make_secrets import NAMES
from tests.support.cluster import BIN, Api, Cluster, Service
from tests.support.deployed import DEPLOY, conda_program
from tests.support.ports import spare_port
from tests.support.servers import program
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture
def folder(tmp_path):
    """A copy of deploy/docker, after the one step that the docs give."""
    local = shutil.ignore_patterns("*.env", "__pycache__")
    shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=local)
    make_secrets(folder := tmp_path / "deploy" / "docker")
    return folder


def make_secrets(folder):
    subprocess.run([sys.executable, "make_secrets.py"], cwd=folder, check=True)


def secrets_in(folder):
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


def config(folder, **variables):
    command = [conda_program("compose"), "config", "--format", "json"]
    env = {"PATH": os.defpath, "HOME": str(folder), **variables}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def services_of(folder, **variables):
    done = config(folder, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_secrets_are_private_and_a_second_run_adds_only_what_is_missing(folder):
    first = secrets_in(folder)
    kept = [f"{name}={first[name]}" for name in NAMES[1:]]
    (folder / ".env").write_text("\n".join([*kept, "NODES=3"]))

    make_secrets(folder)

    second = secrets_in(folder)
    assert {name for name in second if second[name] != first.get(name)} == {NAMES[0], "NODES"}
    assert len(set(first.values())) == len(NAMES)
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    assert services_of(folder)["node"]["deploy"]["replicas"] == 3


@pytest.mark.parametrize("name", NAMES)
def test_without_any_one_secret_it_refuses_to_start(folder, name):
    done = config(folder, **{name: ""})

    assert done.returncode != 0
    assert re.search(f"{name}.*run make_secrets.py", done.stderr)


def test_services_have_health_checks_and_are_not_exposed(folder):
    services, secrets = services_of(folder), secrets_in(folder)

    for name, service in services.items():
        commands = json.dumps([service.get("command"), service.get("healthcheck")])
        mounts = [each["source"] for each in service.get("volumes", []) if each["type"] == "bind"]
        assert not any(secret in commands for secret in secrets.values()), name
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}, name
        assert all(Path(source).exists() for source in mounts), name
        if name != "built-in":
            assert (service["restart"], "healthcheck" in service) == ("unless-stopped", True), name
    on_nodes = [name for name in secrets if secrets[name] in json.dumps(services["node"])]
    assert on_nodes == ["CRAWL_NODE_TOKEN"]


def test_a_node_on_demand_is_left_out_of_up_and_takes_the_autoscalers_name(folder):
    # The autoscaler's own address and token are in Compose's environment too, and must not leak in.
    inherited = {"CRAWL_NODE_NAME": "extra-1", "CRAWL_URL": "outside", "CRAWL_TOKEN": "outside"}

    services = services_of(folder, COMPOSE_PROFILES="on-demand", **inherited)

    extra, fixed = services["on-demand-node"], services["node"]
    assert extra["environment"] == fixed["environment"] | {"CRAWL_NODE_NAME": "extra-1"}
    assert "outside" not in extra["environment"].values()
    assert (extra["restart"], extra["cap_drop"]) == ("no", ["ALL"])
    assert "on-demand-node" not in services_of(folder)


class Host:
    """Stands in for the engine: each container gets a folder and a port on loopback."""

    def __init__(self, services, folder, env, postgres_port):
        self.services, self.folder, self.env = services, folder, env
        self.ports = {name: spare_port() for name in services} | {"postgres": postgres_port}
        tools = {str(program("redis").parent), str(program("postgresql").parent)}
        self.env["PATH"] = os.pathsep.join([str(BIN), *tools, os.defpath])

    def start(self, stack, name, replica=""):
        service, home = self.services[name], self.folder / f"{name}{replica}"
        port = spare_port() if replica else self.ports[name]
        home.mkdir()
        env = self.env | {
            key: self._local(value, home, port) for key, value in service["environment"].items()
        }
        command = [self._local(word, home, port) for word in service["command"]]
        started = Service(name, command, env, home)
        stack.callback(lambda: print(name, started.log.read_text()[-2000:]))
        stack.callback(started.kill)
        check = service.get("healthcheck", {}).get("test", [])[1:]
        check = [self._local(word, home, port) for word in check]
        started.is_healthy = lambda: (
            not subprocess.run(check, env=env, capture_output=True).returncode
        )
        return started

    def _local(self, text, home, port):
        paths = {"/data": home, "/archive": self.folder / "archive", "0.0.0.0": "127.0.0.1"}
        text = re.sub(r"(?<![\w.])(?:(\w[\w-]*):)?(6800|6801|6379|5432)\b", self._port(port), text)
        return str(paths.get(text, text.replace("$$", "$")))

    def _port(self, own):
        return lambda found: f"127.0.0.1:{self.ports[found[1]]}" if found[1] else str(own)


def test_from_empty_volumes_the_services_come_up_crawl_and_are_watched(
    folder, tmp_path, env, postgresql, site, receiver
):
    own = f"CRAWL_ALLOW_NETWORKS=127.0.0.1\nCRAWL_ALERT_URLS={receiver.hook}\n"
    (folder / "scheduler.env").write_text(own)
    services, secrets = services_of(folder), secrets_in(folder)
    postgresql.execute("CREATE DATABASE crawl")
    host = Host(services, tmp_path, env, postgresql.port)
    with ExitStack() as stack:
        redis = host.start(stack, "redis")
        until(redis.is_healthy, "Redis")
        parts = [host.start(stack, name) for name in ("scheduler-1", "scheduler-2")]
        until(lambda: all(part.is_healthy() for part in parts), "the schedulers, without a node")
        assert host.start(stack, "built-in", "0").process.wait(90) != 0  # Docker restarts it
        replicas = range(1, services["node"]["deploy"]["replicas"] + 1)
        parts += [host.start(stack, "node", str(number)) for number in replicas]
        until(lambda: all(part.is_healthy() for part in parts), "the health checks")

        url = f"http://127.0.0.1:{host.ports['scheduler-2']}"
        admin, reader = (Api([url], secrets[f"CRAWL_{role}_TOKEN"]) for role in ("ADMIN", "READ"))
        until(lambda: len(reader.all("/api/nodes")) == 2, "each replica to have its own id")
        assert [host.start(stack, "built-in", run).process.wait(90) for run in "12"] == [0, 0]
        job = admin.finish(
            "site", project="crawlplatform", args={"url": site.chain(2)}, archive=True
        )

        assert (job["state"], job["items"]) == ("succeeded", 2)
        assert f"{site.url}/1" in admin.pages(job["id"])
        assert len(reader.all("/api/projects/crawlplatform/releases")) == 1
        with pytest.raises(ForbiddenError):
            reader.submit("site", project="crawlplatform")
        assert_guarded(redis, host.ports["redis"], secrets["REDIS_PASSWORD"])

        until(host.start(stack, "watchdog", "calm").is_healthy, "the watchdog's first look")
        assert receiver.alerts(kind="watchdog") == []
        for scheduler in parts[:2]:
            scheduler.kill()
        assert not parts[0].is_healthy()
        host.start(stack, "watchdog", "alarmed")
        assert receiver.wait("open", kind="watchdog")["title"] == "No scheduler answers"


def test_a_node_on_demand_joins_under_its_name_and_exits_when_idle(folder, tmp_path, env):
    variables = {"COMPOSE_PROFILES": "on-demand", "CRAWL_NODE_NAME": "extra-1", "NODE_IDLE": "1s"}
    with Cluster(tmp_path) as cluster, ExitStack() as stack:
        services = services_of(folder, CRAWL_NODE_TOKEN=cluster.node_token, **variables)
        host = Host(services, tmp_path, env, postgres_port=None)
        host.ports |= dict.fromkeys(("scheduler-1", "scheduler-2"), cluster.ports[0])

        node = host.start(stack, "on-demand-node")

        assert node.process.wait(120) == 0
        assert "Joined as extra-1," in node.log.read_text()
        until(lambda: not cluster.api.all("/api/nodes"), "the node to leave the list")


def assert_guarded(redis, port, password):
    wanted = {"appendonly": "yes", "maxmemory-policy": "noeviction"}
    with Redis("127.0.0.1", port, password=password) as client:
        assert client.config_get(*wanted) == wanted
    with Redis("127.0.0.1", port) as client, pytest.raises(AuthenticationError):
        client.ping()
    assert password not in " ".join(psutil.Process(redis.process.pid).cmdline())
