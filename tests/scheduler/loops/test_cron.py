"""How the cron loop shares its time among schedules."""

from datetime import timedelta

from sqlalchemy import update

from scheduler.loops import cron
from scheduler.loops.cron import CronLoop
from scheduler.store.schedules import ticks
from scheduler.store.tables import Schedule


def make_due(driver, names, **ago):
    due = update(Schedule).where(Schedule.name.in_(names))
    driver.do(lambda tx: tx.execute(due.values(next_at=driver.now - timedelta(**ago))))


def test_a_frequent_schedule_goes_ahead_of_a_crowd(driver, leader, monkeypatch):
    monkeypatch.setattr(cron, "SCHEDULES_PER_TRANSACTION", 1)
    monkeypatch.setattr(cron, "MAX_RUN_SECONDS", 0)  # one round in each run
    crowd = [f"crowd-{number}" for number in range(cron.TRANSACTIONS_PER_ROUND)]
    for name in crowd:
        driver.schedule(name, cron=None, every="3650d")
    driver.schedule("frequent", cron=None, every="5s")
    loop = CronLoop(leader, lambda: None)
    make_due(driver, ["frequent"], seconds=1)
    loop.run_once()
    before = len(driver.ticks("frequent"))

    make_due(driver, crowd, seconds=3)
    make_due(driver, ["frequent"], seconds=2)
    loop.run_once()

    assert len(driver.ticks("frequent")) > before
    assert sum(len(driver.ticks(name)) for name in crowd) == len(crowd) - 1


def test_one_transaction_records_a_bounded_number_of_ticks(driver, monkeypatch):
    monkeypatch.setattr(ticks, "ROWS_PER_TRANSACTION", 5)
    for name in "abc":
        driver.schedule(name)
    driver.pass_time(hours=3)

    left = driver.do(ticks.advance, ["c", "b", "a"])

    assert (left, [len(driver.ticks(name)) for name in "abc"]) == (["a"], [0, 3, 3])
