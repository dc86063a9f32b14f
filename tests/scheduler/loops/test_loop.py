"""A loop that has stopped is noticed by /health, the watchdog and the doctor, on any replica."""

import pytest

from crawlplatform.errors import UnavailableError
from scheduler.config import Config
from scheduler.loops.loop import Loop
from scheduler.loops.replica_heartbeat import ReplicaHeartbeat
from scheduler.services import diagnosis
from scheduler.services.self_checks import LoopDeadlines, SelfChecks
from scheduler.vault import Vault
from scheduler.watchdog import probes


def held_up():
    raise UnavailableError("a lock is taken")


def overdue_loop(run_once, **options):
    loop = Loop("cron", run_once, LoopDeadlines(), every=1, offset=0, stopped_after=3600, **options)
    assert loop.deadlines.stopped() == []
    loop.deadlines.extend("cron", -1)
    return loop


@pytest.mark.parametrize(
    ("run_once", "options", "stopped"),
    [
        (lambda: None, {}, []),
        (held_up, {"when": lambda: False}, []),
        (held_up, {"is_excused": lambda: True}, []),
        (held_up, {"is_excused": lambda: False}, ["cron"]),
    ],
    ids=["runs", "does not lead", "outage", "held up alone"],
)
def test_a_run_counts_unless_it_is_held_up_for_no_known_reason(run_once, options, stopped):
    loop = overdue_loop(run_once, **options)

    loop()

    assert loop.deadlines.stopped() == stopped


def test_a_run_that_meets_a_bug_does_not_count():
    loop = overdue_loop(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        loop()

    assert loop.deadlines.stopped() == ["cron"]


def test_every_replica_reports_a_loop_that_has_stopped_on_one(db, leader, tmp_path):
    stuck, other, config = SelfChecks(db, None), SelfChecks(db, None), Config()
    heartbeat = ReplicaHeartbeat(leader, stuck, config, Vault.open(config, tmp_path), tmp_path)
    stuck.loops.extend("dispatch", -1)
    assert [diagnosis.check_database(db, each)["loops"] for each in (stuck, other)] == [False, True]

    heartbeat.run_once()

    assert not diagnosis.check_database(db, other)["loops"]
    assert "have stopped: dispatch" in probes._lag(diagnosis.watchdog_report(db, other, config))
    findings = [each.finding for each in diagnosis.diagnose(db, other, config, None)]
    assert f"Loops have stopped on {leader.name}: dispatch." in findings

    stuck.loops.extend("dispatch", 3600)
    heartbeat.run_once()
    assert diagnosis.check_database(db, other)["loops"]
