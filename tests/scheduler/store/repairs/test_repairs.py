import json

import pytest
from sqlalchemy import select

from crawlplatform.errors import ConflictError
from crawlplatform.repair.findings import Findings
from scheduler.policy.specs import ScheduleSpec
from scheduler.store.alerts import alerts
from scheduler.store.jobs import archives, attempts, jobs, replays
from scheduler.store.repairs import refills, repair_starts, repairs
from scheduler.store.tables import Job, Repair
from tests.support.findings import findings
from tests.support.store_driver import race


class Shop:
    """An hourly schedule that has had one good job."""

    def __init__(self, driver, **spec):
        self.driver = driver
        driver.schedule(**{"archive": True, "repair": "propose"} | spec)
        self.good = self.window(items=72)

    def start(self):
        self.driver.check_in(labels=["archive"])
        [assignment] = self.driver.assign()
        return self.driver.claim(assignment.attempt_id)

    def tick(self):
        self.driver.pass_time(hours=1)
        self.driver.cron()
        return self.start()

    def window(self, *, items=0, **facts):
        (attempt := self.tick()).succeed(items, **facts)
        return self.driver.job(attempt.job_id)

    def work_out(self, found=None):
        attempt = self.start()
        with self.driver.write() as tx:
            repairs.store_findings(tx, jobs.get(tx, attempt.job_id), found or findings())
        attempt.succeed(72)
        return self.driver.do(repairs.find, attempt.job_id)

    def act(self, step, repair, *arguments):
        self.driver.do(lambda tx: step(tx, repairs.find(tx, repair.id, lock=True), *arguments))

    def refill(self):
        """Run the refill to its end, and return the ids of the jobs that it has replayed."""
        while waiting := self.driver.do(refills.waiting):
            self.driver.do(refills.queue_some, waiting[0])
        self.driver.check_in(labels=["archive"])
        started = [self.driver.claim(each.attempt_id) for each in self.driver.assign()]
        for attempt in started:
            attempt.succeed(72)
        return sorted(self.driver.job(each.job_id).replay_of for each in started)

    def edit_spec(self, job, **changes):
        """The JSON has no spaces, as when it is stored, since the refill searches its text."""
        spec = self.driver.raw(Job.spec, id=job.id) | changes
        self.driver.overwrite(Job.spec, json.dumps(spec, separators=(",", ":")), id=job.id)

    def repairs(self):
        return self.driver.do(lambda tx: tx.scalars(select(Repair).order_by(Repair.number)).all())

    def alerts(self):
        return [(each.kind, each.title) for each in self.driver.do(alerts.list_newest, limit=9)][
            ::-1
        ]


def test_failures_of_one_kind_share_one_repair_whose_result_follows_the_alert(driver):
    shop = Shop(driver)
    first = shop.window()
    repair = shop.work_out()
    second = shop.window()

    assert [each.id for each in shop.repairs()] == [repair.id]
    assert first.proposed_repair_id == second.proposed_repair_id == repair.id
    assert (repair.state, repair.good_job, repair.is_applied) == ("verified", shop.good.id, False)
    assert [kind for kind, _ in shop.alerts()] == ["failing", "repair"]
    assert (driver.job(repair.id).schedule, driver.job(repair.id).complete) == (None, True)
    assert [each.data for each in driver.ticks()] == ["complete", "none", "none"]


@pytest.mark.parametrize(
    ("spec", "facts"),
    [
        ({"repair": "off"}, {}),
        ({"archive": False}, {}),
        ({}, {"lost_requests": {"count": 3, "cause": "blocked by a CAPTCHA"}}),
        ({}, {"lost_requests": {"count": 3, "cause": "HTTP 503"}}),
    ],
)
def test_no_repair_starts_without_cause(driver, spec, facts):
    shop = Shop(driver, **spec)

    assert shop.window(**facts).state == "failed"
    assert shop.repairs() == []


def test_no_repair_starts_while_an_older_scheduler_is_alive(driver):
    shop = Shop(driver)
    attempt = shop.tick()
    driver.start_replica("old", "0.1.0")
    attempt.succeed(0)

    assert (driver.job(attempt.job_id).state, shop.repairs()) == ("failed", [])


def test_a_redesign_after_an_outage_gets_a_repair_of_its_own(driver):
    shop = Shop(driver)
    shop.window()
    outage = shop.work_out(Findings(unlike_pages=3, evidence=findings().evidence))
    shop.window()

    assert (outage.state, shop.work_out().state) == ("no_redesign", "verified")


def test_callers_who_ask_at_once_get_one_repair(driver):
    failed = Shop(driver, repair="off").window()

    def start():
        return driver.do(lambda tx: repair_starts.start(tx, jobs.get(tx, failed.id, lock=True)).id)

    first, second = race(start, start)

    assert first == second == driver.job(failed.id).proposed_repair_id


def test_applying_refills_each_failed_window_once_and_later_jobs_run_on_it(driver):
    shop = Shop(driver)
    failed = [shop.window()]
    repair = shop.work_out()
    failed.append(shop.window())
    running = shop.tick()

    shop.act(repairs.apply, repair, "admin")

    assert shop.refill() == sorted(each.id for each in failed)
    running.succeed(0)
    assert shop.refill() == [running.job_id]
    shop.act(repairs.apply, repair, "admin")
    assert shop.refill() == []
    live = shop.window(items=72)
    replacements, order = driver.do(repair_starts.orders_for, live)
    assert ([each.new for each in replacements], order) == ([".amount"], None)
    assert [(each.data, each.repair_id) for each in driver.ticks()] == [
        ("complete", None),
        *[("complete", repair.id)] * 4,
    ]
    assert len(shop.repairs()) == 1


def test_a_window_that_cannot_be_replayed_holds_up_neither_the_others_nor_the_refills_end(driver):
    shop = Shop(driver)
    first = shop.window()
    repair = shop.work_out()
    unreadable, last = shop.window(), shop.window()
    shop.edit_spec(unreadable, from_a_later_version=1)

    shop.act(repairs.apply, repair, "admin")

    assert shop.refill() == sorted([first.id, last.id])


def test_a_full_batch_of_a_removed_spiders_windows_does_not_end_the_refill(driver, monkeypatch):
    monkeypatch.setattr(refills, "JOBS_PER_BATCH", 1)
    shop = Shop(driver)
    first = shop.window()
    repair = shop.work_out()
    driver.overwrite(Job.spider, "removed", id=(other := shop.window()).id)
    shop.edit_spec(other, spider="removed")

    shop.act(repairs.apply, repair, "admin")

    assert shop.refill() == [first.id]


@pytest.mark.parametrize("is_replayed", [False, True])
def test_retention_keeps_the_good_jobs_archive_while_a_repair_works(driver, is_replayed):
    shop = Shop(driver)
    if is_replayed:
        driver.do(lambda tx: replays.submit(tx, jobs.get(tx, shop.good.id)))
        shop.start().succeed(72)
    failed = shop.window()
    assert (
        driver.do(repairs.find, failed.proposed_repair_id).good_job != shop.good.id
    ) == is_replayed
    driver.pass_time(seconds=1)

    assert driver.do(archives.expired, driver.now) == []
    shop.work_out()
    assert {job.id for job in driver.do(archives.expired, driver.now)} == {shop.good.id, failed.id}


@pytest.mark.parametrize("is_row_deleted", [False, True])
def test_a_repair_gets_no_folder_to_compare_once_the_good_job_has_expired(driver, is_row_deleted):
    shop = Shop(driver)
    job = driver.job(shop.window().proposed_repair_id)
    assert driver.do(repair_starts.orders_for, job)[1].folders == [shop.good.folder]

    driver.do(archives.mark_deleted, shop.good.number)
    if is_row_deleted:
        driver.do(lambda tx: tx.delete(jobs.get(tx, shop.good.id)))

    assert driver.do(repair_starts.orders_for, job)[1].folders == []


def test_a_window_from_before_the_redesign_is_replayed_on_the_old_selectors(driver):
    shop = Shop(driver, repair="apply")
    shop.window()
    shop.work_out()
    shop.refill()

    driver.do(lambda tx: replays.submit(tx, jobs.get(tx, shop.good.id)))

    assert driver.job(shop.start().job_id).repair_id is None


@pytest.mark.parametrize("ending", ["undo", "deploy"])
def test_an_applied_repair_lasts_until(driver, ending):
    shop = Shop(driver, repair="apply")
    shop.window()
    repair = shop.work_out()
    shop.refill()
    assert shop.alerts()[-1] == ("repair", "s now runs on a repair")
    assert shop.window(items=72).repair_id == repair.id

    shop.act(repairs.undo, repair) if ending == "undo" else driver.deploy("2")

    assert shop.window().repair_id is None
    assert shop.work_out().is_applied == (ending == "deploy")


def test_a_repair_is_not_applied_unverified_or_to_another_release(driver):
    shop = Shop(driver, repair="apply")
    shop.window()
    unverified = shop.work_out(findings(paired=3))
    with pytest.raises(ConflictError, match="it is not verified"):
        shop.act(repairs.apply, unverified, "admin")

    driver.deploy("2")
    shop.window()
    driver.deploy("3")
    outdated = shop.work_out()
    with pytest.raises(ConflictError, match="has been deployed since"):
        shop.act(repairs.apply, outdated, "admin")
    assert not any(each.is_applied for each in shop.repairs())


def test_a_cancelled_repair_can_be_started_again(driver):
    failed = Shop(driver).window()
    driver.do(attempts.cancel, failed.proposed_repair_id, "admin")

    again = driver.do(lambda tx: repair_starts.start(tx, jobs.get(tx, failed.id, lock=True)))

    assert driver.do(repairs.find, failed.proposed_repair_id).state == "failed"
    assert again.id != failed.proposed_repair_id


def test_retention_keeps_a_repair_for_as_long_as_it_is_applied(driver):
    shop = Shop(driver, repair="apply")
    shop.window()
    repair = shop.work_out()
    driver.do(lambda tx: tx.delete(jobs.get(tx, repair.id)))
    driver.pass_time(days=1)

    assert driver.do(repairs.expire, driver.now) == 0
    shop.act(repairs.undo, repair)
    assert driver.do(repairs.expire, driver.now) == 1


def test_applying_unasked_needs_an_archive():
    with pytest.raises(ValueError, match="set archive = true"):
        ScheduleSpec(spider="shop", every="1h", repair="apply")
