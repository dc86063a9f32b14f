"""deploy/windows, run by PowerShell 7 against stand-ins for Windows's commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from crawlplatform.protocol import MB
from tests.support.cluster import Api, Service
from tests.support.deployed import DEPLOY, conda_program
from tests.support.ports import spare_port
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

SCRIPTS = DEPLOY / "windows"
EVERYTHING = "node, watchdog, scheduler, tunnel"
ADMIN_TOKEN, NODE_TOKEN = "an-admins-secret-token", "a-nodes-%secret%-token"
HIGH_PERFORMANCE = "8c5e7fda-e8bf-4a96-9a85-a6e23a8c635c"
# Prints what does not parse, and the syntax that came after Windows PowerShell 5.1.
NEWER_SYNTAX = """
foreach ($file in Get-ChildItem *.ps1) {
    $tokens = $errors = $null
    [void] [Management.Automation.Language.Parser]::ParseFile($file, [ref] $tokens, [ref] $errors)
    $errors.Message
    ($tokens | Where-Object { $_.Kind -match '^(Question|AndAnd|OrOr|Clean)' }).Text
}
"""


def pwsh(*words, cwd):
    # Invariant, so that it needs no ICU.
    quiet = ("POWERSHELL_TELEMETRY_OPTOUT", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT")
    env = os.environ | dict.fromkeys(quiet, "1") | {"POWERSHELL_UPDATECHECK": "Off"}
    command = [conda_program("powershell"), "-NoProfile", "-NonInteractive", *words]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=120)


class Machine:
    def __init__(self, folder):
        self.file, self.root = folder / "machine.json", folder / "crawl platform"
        self.config, self.port = self.root / "config", spare_port()
        adapters = {"Ethernet": "Enabled", "Virtual": "Unsupported"}
        self.state = {
            "services": {},
            "tasks": {},
            "failing": "",
            "nssm": "NSSM 2.24-101-g897c7ad 64-bit 2017-04-26",
            "plans": [f"Power Scheme GUID: {HIGH_PERFORMANCE}  (High performance)"],
            "adapters": [
                {"Name": name, "AllowComputerToTurnOffDevice": allowed}
                for name, allowed in adapters.items()
            ],
        }
        access = f"CRAWL_URL=http://127.0.0.1:{self.port}\r\nCRAWL_TOKEN={NODE_TOKEN}\r\n"
        files = {
            "venv/Scripts/python.exe": "",
            "config/ssh_config": "",
            "config/scheduler.env": f"CRAWL_TOKEN={ADMIN_TOKEN}\nCRAWL_NODE_TOKEN={NODE_TOKEN}",
            "config/node.env": access,
            "config/watchdog.env": f"{access}CRAWL_ALERT_URLS=http://127.0.0.1:{self.port}/alerts",
        }
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def run(self, call, *, fails=False):
        """Returns what was printed, and leaves what was done in ``calls``."""
        self.file.write_text(json.dumps(self.state))
        stand_ins = Path(__file__).with_name("windows_stand_ins.ps1")
        done = pwsh("-File", stand_ins, self.file, f"./{call}", cwd=SCRIPTS)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        self.state = json.loads(self.file.read_text())
        self.calls = [" ".join(call) for call in self.state.pop("calls")]
        return done.stdout + done.stderr

    def services(self, words, **expected):
        return self.run(f"Services.ps1 {words} -Root '{self.root}'", **expected)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_scripts_use_only_the_syntax_of_windows_powershell(tmp_path):
    (tmp_path / "new.ps1").write_text("$a ?? $b")

    assert pwsh("-Command", NEWER_SYNTAX, cwd=tmp_path).stdout.split() == ["??"]
    assert pwsh("-Command", NEWER_SYNTAX, cwd=SCRIPTS).stdout.split() == []
    assert all(path.read_bytes().isascii() for path in SCRIPTS.iterdir())  # it assumes ANSI


def test_a_dry_run_names_what_a_real_run_does_and_does_none_of_it(machine):
    for call in (f"Services.ps1 {EVERYTHING} -Root '{machine.root}'", "KeepAwake.ps1"):
        before = json.dumps(machine.state, sort_keys=True), sorted(machine.root.iterdir())

        planned = machine.run(f"{call} -DryRun")

        assert machine.calls == []
        assert (json.dumps(machine.state, sort_keys=True), sorted(machine.root.iterdir())) == before
        assert planned.splitlines() == [f"Would: {line}" for line in machine.run(call).splitlines()]
        assert machine.calls


def test_services_start_at_boot_restart_rotate_logs_and_expose_no_secret(machine):
    printed = machine.services(EVERYTHING)

    services = machine.state["services"]
    assert sorted(services) == ["crawl-node", "crawl-scheduler", "crawl-tunnel"]
    wanted = {
        "Status": "Running",
        "Start": "SERVICE_AUTO_START",
        "ObjectName": r"NT Authority\LocalService",
        "AppExit Default": "Restart",
        "AppRestartDelay": "5000",
        "AppRotateFiles": "1",
        "AppRotateOnline": "1",
        "AppRotateBytes": str(10 * MB),
    }
    assert all(wanted.items() <= service.items() for service in services.values())
    assert machine.state["tasks"]["crawl-watchdog"]["every"] == 60
    assert machine.calls[0].startswith(f"icacls {machine.root} /inheritance:r")
    assert "secret" not in printed + json.dumps([machine.state, machine.calls]).replace(
        str(machine.root), ""
    )


def test_a_second_run_restarts_only_what_has_changed(machine):
    machine.services(EVERYTHING)
    installed = machine.state

    machine.services(EVERYTHING)
    assert machine.state == installed
    assert not [call for call in machine.calls if call.startswith(("nssm", "restart"))]

    machine.services(f"{EVERYTHING} -NodeOptions '--slots 2'")
    setting, restart = [call for call in machine.calls if call.startswith(("nssm", "restart"))]
    assert setting.startswith("nssm set crawl-node AppParameters")
    assert (setting.endswith("--slots 2"), restart) == (True, "restart crawl-node")


def test_removal_stops_the_node_first_keeps_the_data_and_may_be_repeated(machine):
    machine.services(EVERYTHING)
    machine.services(f"{EVERYTHING} -Remove -DryRun")
    assert machine.calls == []

    machine.services(f"{EVERYTHING} -Remove")
    assert machine.calls[:2] == ["unregister crawl-watchdog", "stop crawl-node"]
    assert (machine.state["services"], machine.state["tasks"]) == ({}, {})
    assert (machine.root / "data").is_dir()

    machine.services(f"{EVERYTHING} -Remove")
    assert machine.calls == []


def test_a_missing_file_stops_it_before_any_change_and_a_failed_run_can_be_finished(machine):
    (machine.config / "watchdog.env").unlink()
    assert "watchdog.env" in machine.services(EVERYTHING, fails=True)
    assert machine.calls == []

    machine.state["failing"] = "nssm set * ObjectName *"
    machine.services("node", fails=True)
    assert machine.state["services"]["crawl-node"]["Status"] == "Stopped"

    machine.state["failing"] = ""
    machine.services("node")
    assert machine.state["services"]["crawl-node"]["Status"] == "Running"


def test_an_nssm_that_cannot_start_services_on_windows_10_is_refused(machine):
    for banner in ("", "NSSM 2.24-94-g9c88bc1 64-bit"):
        machine.state["nssm"] = banner
        assert "2.24-101" in machine.services("node", fails=True)
        assert machine.calls == []

    machine.state["nssm"] = "NSSM 2.25 64-bit"
    machine.services("node")


def test_the_commands_that_it_installs_make_a_cluster(machine, env):
    options = f"-SchedulerOptions '--port {machine.port}' -NodeOptions '--port 0'"
    machine.services(f"scheduler, node, watchdog {options}")
    started = [
        Service(
            name, [sys.executable, *each["AppParameters"].split()], env, Path(each["AppDirectory"])
        )
        for name, each in machine.state["services"].items()
    ]
    action = machine.state["tasks"]["crawl-watchdog"]["action"]
    arguments, _, folder = action.partition(" -Argument ")[2].partition(" -WorkingDirectory ")
    try:
        until(Api([f"http://127.0.0.1:{machine.port}"], ADMIN_TOKEN).is_healthy, "a cluster")
        subprocess.run([sys.executable, *arguments.split()], cwd=folder, env=env, check=True)
    finally:
        for service in started:
            service.kill()

    assert {"node", "scheduler", "watchdog.json"} <= {
        each.name for each in (machine.root / "data").iterdir()
    }


def test_keeping_awake_sets_the_same_values_each_time(machine):
    machine.run("KeepAwake.ps1")
    first = machine.calls
    machine.run("KeepAwake.ps1")

    assert first[0] == f"powercfg /setactive {HIGH_PERFORMANCE}"
    for part in (
        "/change standby-timeout-ac 0",
        "/change hibernate-timeout-dc 0",
        "/hibernate off",
        "/v ScreenSaveActive /t REG_SZ /d 0 /f",
        "/v AUOptions /t REG_DWORD /d 3 /f",
    ):
        assert any(call.endswith(part) for call in first), part
    first.remove("adapter Ethernet True")
    assert machine.calls == first


def test_keeping_awake_works_without_the_power_plan_hibernation_or_an_adapter(machine):
    machine.state |= {"plans": ["Balanced"], "failing": "powercfg /hibernate*", "adapters": []}

    assert "cannot hibernate" in machine.run("KeepAwake.ps1")
    assert HIGH_PERFORMANCE not in " ".join(machine.calls)
    assert "NoAutoRebootWithLoggedOnUsers" in machine.calls[-1]
