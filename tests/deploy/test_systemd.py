"""deploy/systemd: checked by systemd's own tool, and its commands run as plain processes."""

import configparser
import secrets
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.cluster import BIN, Api, Service
from tests.support.deployed import DEPLOY
from tests.support.ports import spare_port
from tests.support.servers import program
from tests.support.sites import Reply
from tests.support.waiting import until

pytestmark = [
    pytest.mark.servers,
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has systemd"),
]


@pytest.fixture
def units(tmp_path):
    for path in (DEPLOY / "systemd").glob("crawl-*"):
        text = path.read_text().replace("/opt/crawlplatform/bin", str(BIN))
        (tmp_path / path.name).write_text(text.replace("/var/lib/crawlplatform", str(tmp_path)))
    return tmp_path


def service_section(path):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(path.read_text())
    return unit["Service"]


def command_of(path, options=""):
    """With the unit's own options, and then these, as its environment file would add them."""
    section = service_section(path)
    own = section.get("Environment", "").strip('"').removeprefix("OPTIONS=")
    return shlex.split(section["ExecStart"].replace("$OPTIONS", f"{own} {options}"))


def test_systemd_finds_no_fault_in_the_units(units):
    files = sorted(units.glob("crawl-*"))

    done = subprocess.run([program("systemd"), "verify", *files], capture_output=True, text=True)

    assert len(files) == 5
    assert done.returncode == 0, done.stderr
    assert "crawl-" not in done.stderr  # a misspelt key is only a warning


@pytest.mark.parametrize("part", ["scheduler", "node", "tunnel"])
def test_a_service_comes_back_after_5_seconds_and_logs_to_the_journal_that_rotates(units, part):
    section = service_section(units / f"crawl-{part}.service")
    journal = DEPLOY / "systemd" / f"journald@{section['LogNamespace']}.conf"

    assert (section["Restart"], section["RestartSec"]) == ("always", "5")
    assert "SystemMaxFileSize=10M" in journal.read_text().splitlines()


def test_the_units_commands_make_a_cluster_that_the_watchdog_watches(units, env, site):
    port, admin, node = spare_port(), secrets.token_hex(16), secrets.token_hex(16)
    env |= {"CRAWL_URL": f"http://127.0.0.1:{port}", "CRAWL_TOKEN": node}
    env["CRAWL_ALERT_URLS"], site.pages["/alerts"] = f"{site.url}/alerts", Reply()
    parts = {
        "scheduler": (port, {"CRAWL_TOKEN": admin, "CRAWL_NODE_TOKEN": node}),
        "node": (spare_port(), {}),
    }

    def watchdog():
        return subprocess.run(command_of(units / "crawl-watchdog.service"), env=env).returncode

    with ExitStack() as stack:
        for name, (own_port, own) in parts.items():
            options = f"--host 127.0.0.1 --port {own_port}"
            command = command_of(units / f"crawl-{name}.service", options)
            stack.callback((last := Service(name, command, env | own, units)).kill)
        until(Api([env["CRAWL_URL"]], admin).is_healthy, "a healthy cluster")

        assert (watchdog(), site.paths()) == (0, [])
        last.kill()
        assert (watchdog(), site.paths()) == (1, ["/alerts"])
