from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event

from crawlplatform.protocol import SHUTTING_DOWN, NodeStatus
from crawlplatform.rules.domain_rules import Rule
from scheduler.services import capacity
from scheduler.services.capacity import LaunchRequest
from scheduler.store.cluster import domains, nodes, pools
from scheduler.store.releases import releases
from scheduler.store.tables import DomainRule
from tests.support import write_guard
from tests.support.store_driver import KEY, StoreDriver, race

SLOW_SITE = {"args": {"url": "https://shop.example.com"}, "workers": 8}


@pytest.fixture
def driver(db):
    """The service reads the database's own clock."""
    return StoreDriver(db, datetime.now(UTC))


def wanted(driver, *labels, is_pool=False, **options):
    return capacity.read(driver.db, frozenset(labels), is_pool=is_pool, **options).slots_wanted


def launch(driver, **request):
    defaults = {"slots": 2, "min": 0, "max": 3, "start_timeout": "1h", "ahead": "1m"}
    return capacity.launch(driver.db, LaunchRequest(**defaults | request))


def report(driver, name, **status):
    """The report is dated ahead, so that the node stays alive however slowly the test runs."""
    fields = {
        "url": "http://n",
        "key": KEY,
        "joining": True,
        "slots": 2,
        "labels": [],
        "attempts": [],
    }
    driver.now = datetime.now(UTC) + timedelta(seconds=45)
    driver.do(nodes.check_in, name, NodeStatus(name=name, ephemeral=True, **fields | status))


def test_work_is_counted_by_label_and_by_pool(driver):
    for labels in ([], [], ["eu"], ["eu", "browser"]):
        driver.submit(labels=labels, archive=True)

    assert [wanted(driver), wanted(driver, "eu"), wanted(driver, "us")] == [4, 2, 0]
    pools_ = ([], ["eu"], ["browser"], ["eu", "browser"])
    assert [wanted(driver, *each, is_pool=True) for each in pools_] == [2, 1, 0, 2]


def test_a_schedule_counts_when_it_is_about_to_fire(driver):
    driver.schedule("soon", cron=None, every="10s", workers=3)
    driver.schedule("later", cron=None, every="1h", paused=True)
    driver.schedule("slow", cron=None, every="10s", **SLOW_SITE)

    assert wanted(driver) == 3 + 1


def test_a_deploy_wants_a_slot_in_any_pool_while_there_is_no_node(driver):
    releases.stage(driver.db, "shop", "1", b"egg")

    assert wanted(driver) == wanted(driver, is_pool=True) == wanted(driver, "eu", is_pool=True) == 1


def test_idle_workers_leave_an_ephemeral_nodes_slots_to_other_jobs(driver):
    report(driver, "n")
    first, second = driver.submit(**SLOW_SITE), driver.submit()

    assert sorted(each.attempt_id for each in driver.assign()) == sorted([first, second])
    assert wanted(driver) == 2


def test_no_node_is_started_twice_for_one_need(driver):
    for _ in range(4):
        driver.submit()

    names = [name for each in race(lambda: launch(driver), lambda: launch(driver)) for name in each]

    assert len(names) == 2
    assert launch(driver) == []
    capacity.cancel_launch(driver.db, names[1])
    assert len(launch(driver)) == 1


def test_a_launch_does_not_read_the_queue_in_a_write_transaction(driver, monkeypatch):
    for _ in range(30):
        driver.submit(**SLOW_SITE)
    monkeypatch.setattr(write_guard.LIMITS, "rows", 20)

    assert len(launch(driver)) == 3
    assert write_guard.take_violations() == ""


def test_the_rules_of_all_jobs_are_read_together(driver, monkeypatch):
    monkeypatch.setattr(domains, "ROWS_PER_BATCH", 10)
    for number in range(12):  # with "com" and "*", that is 14 names
        driver.submit(args={"url": f"https://shop{number}.com"}, workers=8)
        driver.do(domains.save, f"shop{number}.com", Rule(rate="60/s", concurrency=8))
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(driver.db.engine, "before_cursor_execute", note)
    try:
        assert wanted(driver) == 12 * 3
    finally:
        event.remove(driver.db.engine, "before_cursor_execute", note)
    assert sum(f"FROM {DomainRule.__tablename__}" in each for each in statements) == 2


def test_a_node_that_has_joined_counts_once_and_one_that_has_left_not_at_all(driver):
    for _ in range(20):
        driver.submit()
    first, *_ = launch(driver)

    report(driver, first)
    assert launch(driver) == []
    report(driver, first, joining=False, problem=SHUTTING_DOWN, is_last=True)
    assert len(launch(driver)) == 1


def test_a_node_that_shuts_down_gives_back_the_jobs_on_their_way_to_it(driver):
    report(driver, "n")
    job_id = driver.submit()
    driver.assign()

    report(driver, "n", joining=False, problem=SHUTTING_DOWN)

    assert driver.attempts(job_id) == []


def test_a_fleet_may_be_at_zero_only_while_a_scaler_works_and_no_job_waits_long(driver):
    driver.submit()
    assert not driver.do(capacity.may_have_no_node)
    driver.do(pools.lock, frozenset())
    assert driver.do(capacity.may_have_no_node)

    driver.pass_time(minutes=3)
    assert not driver.do(capacity.may_have_no_node)
    driver.pass_time(minutes=8)
    driver.do(pools.lock, frozenset())
    assert not driver.do(capacity.may_have_no_node)
