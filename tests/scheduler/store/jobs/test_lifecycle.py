"""Jobs with several workers."""

from types import SimpleNamespace

import pytest

from crawlplatform.client import persist
from crawlplatform.errors import ConflictError, UnavailableError
from crawlplatform.protocol import Outcome, StopReason, WorkUnit
from scheduler.services import jobs as job_service
from scheduler.services import protocol
from scheduler.store.jobs import attempts, jobs, lifecycle
from scheduler.store.results import logs


class FakeFrontiers:
    """Records which generations of a frontier Redis would have."""

    def __init__(self):
        self.generations = set()
        self.before_answer = lambda: None

    def __call__(self, redis, job_id, generation):
        def exists():
            found = generation in self.generations
            self.before_answer()
            return found

        def create():
            self.before_answer()
            self.generations.add(generation)

        return SimpleNamespace(exists=exists, create=create)


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setattr(protocol, "Frontier", frontiers := FakeFrontiers())
    return frontiers


def join(worker):
    return persist(lambda: protocol.join_frontier(worker.driver.db, None, worker.id, worker.token))


@pytest.fixture
def start_workers(driver, keys):
    def start_workers():
        started = claim_workers(driver)
        for worker in started:
            join(worker)
        return started

    return start_workers


def call(worker, step, *arguments):
    with worker.driver.write() as tx:
        return step(tx, *attempts.lock_running(tx, worker.id, worker.token), *arguments)


def store(worker, id_, *items, outcome=Outcome.USABLE, **fields):
    unit = WorkUnit(id=id_, url=f"http://a/{id_}", outcome=outcome, items=list(items), **fields)
    call(worker, attempts.store_units, [unit])


def finish(worker):
    worker.report()
    worker.exit(code=0)


def test_a_failed_unit_done_again_replaces_its_items_and_its_outcome(driver, start_workers):
    job_id = driver.submit(workers=2)
    a, b = start_workers()

    store(a, "x", "x1", "x2", "x3", outcome=Outcome.LOST)
    store(a, "y", "y1")
    store(b, "x", "new")
    store(b, "z", outcome=Outcome.LOST, cause="HTTP 500")
    finish(a)
    assert (driver.job(job_id).state, start_workers()) == ("running", [])
    finish(b)

    assert driver.items(job_id) == ["y1", "new"]
    assert driver.job(job_id).message == (
        "2 items from 2 pages. 1 request failed for good: HTTP 500 at http://a/z."
    )


def test_a_units_good_items_outlast_any_later_visit(driver, start_workers):
    job_id = driver.submit(workers=2)
    a, b = start_workers()

    store(a, "x")
    store(a, "x", "good")
    store(b, "x")
    store(b, "x", "half", outcome=Outcome.CALLBACK_ERROR)
    store(b, "x", "again")

    assert driver.items(job_id) == ["good"]


def test_a_worker_that_dies_between_two_parts_spoils_nothing(driver, start_workers):
    job_id = driver.submit(workers=2)
    a, b = start_workers()

    store(a, "x", "1", "2", last=False)
    store(a, "x", "3", first=2)
    store(b, "x", "1", "2", last=False)

    assert (sorted(driver.items(job_id)), driver.job(job_id).items) == (["1", "2", "3"], 3)


def test_lost_keys_start_a_generation_that_fences_the_old_one(driver, start_workers, keys):
    job_id = driver.submit(workers=2, retries=0)
    a, b = start_workers()
    store(a, "x", "old")
    keys.generations.clear()
    a.exit(intervention=StopReason.NODE_STOPPED)

    [c] = start_workers()

    with pytest.raises(ConflictError, match="started over"):
        store(b, "y", "late")
    b.crash()
    store(c, "x", "new")
    assert (driver.job(job_id).state, driver.items(job_id)) == ("running", ["new"])


def test_crashes_use_up_retries_only_while_no_work_gets_done(driver, start_workers):
    job_id = driver.submit(resume=True, retries=1)
    for number in range(8):
        [worker] = start_workers()
        store(worker, f"u{number}", "{}")
        worker.crash()

    crashes = 1
    while started := start_workers():
        started[0].crash()
        crashes += 1

    assert (driver.job(job_id).reason, crashes, driver.job(job_id).items) == ("crashed", 6, 8)


def test_without_retries_one_crash_ends_the_job_once_the_others_have_stopped(driver, start_workers):
    job_id = driver.submit(workers=2, retries=0)
    a, b = start_workers()

    a.crash()
    assert driver.job(job_id).state == "running"
    b.exit(signal="SIGTERM")

    assert [each.reason for each in driver.attempts(job_id)] == ["crashed", "dismissed"]
    assert (driver.job(job_id).state, driver.job(job_id).reason) == ("failed", "crashed")


def test_a_crash_after_another_worker_has_finished_starts_one_more_worker(driver, start_workers):
    job_id = driver.submit(workers=2)
    a, b = start_workers()
    store(a, "x", "{}")
    finish(a)

    b.crash()

    assert driver.job(job_id).state == "queued"
    for worker in start_workers():
        finish(worker)
    assert driver.job(job_id).state == "succeeded"


def test_a_worker_that_is_too_large_before_any_work_is_not_replaced_for_ever(driver, start_workers):
    job_id = driver.submit(resume=True, retries=0)

    start_workers()[0].exit(intervention=StopReason.RECYCLED)

    assert driver.job(job_id).reason == "memory"


def test_only_a_job_with_a_frontier_can_be_resized(driver):
    job_id = driver.submit()

    with pytest.raises(ConflictError, match="has no frontier"):
        driver.do(lambda tx: lifecycle.resize(tx, jobs.get_active(tx, job_id), 2))


def claim_workers(driver):
    driver.pass_time(minutes=10)
    driver.check_in()
    return [driver.claim(each.attempt_id) for each in driver.assign()]


def once(keys, interfere):
    """Interfere while the next call to Redis is on its way."""

    def before_answer():
        keys.before_answer = lambda: None
        interfere()

    keys.before_answer = before_answer


def test_a_worker_that_joins_first_and_stores_items_is_not_restarted_by_a_slower_one(driver, keys):
    job_id = driver.submit(workers=2)
    slow, quick = claim_workers(driver)
    once(keys, lambda: (join(quick), store(quick, "x", "kept")))

    assert join(slow) == join(quick) == 1
    assert driver.items(job_id) == ["kept"]


def test_two_workers_that_both_find_the_frontier_lost_start_over_once(driver, keys):
    job_id = driver.submit(workers=3)
    old, slow, quick = claim_workers(driver)
    join(old)
    store(old, "x", "old")
    keys.generations.clear()
    once(keys, lambda: (join(quick), store(quick, "y", "new")))

    assert join(slow) == join(quick) == 2
    assert (driver.items(job_id), keys.generations) == (["new"], {2})


def test_a_frontier_that_reappears_is_not_used_once_its_items_are_being_deleted(
    driver, keys, monkeypatch
):
    job_id = driver.submit(workers=2)
    old, new = claim_workers(driver)
    join(old)
    for unit in "xyz":
        store(old, unit, *["{}"] * 1000)
    keys.generations.clear()
    with monkeypatch.context() as patch:
        patch.setattr(protocol, "SECONDS_PER_CALL", -1)
        with pytest.raises(UnavailableError):
            protocol.join_frontier(driver.db, None, new.id, new.token)
    assert driver.job(job_id).items == 1000

    keys.generations.add(1)

    with pytest.raises(ConflictError, match="started over"):
        store(old, "late", "{}")
    assert (join(new), driver.items(job_id)) == (2, [])


def test_a_job_that_cannot_reach_its_frontier_names_redis_until_it_can(driver, keys):
    def time_out():
        raise UnavailableError("Redis does not answer: Timeout")

    job_id = driver.submit(resume=True)
    [worker] = claim_workers(driver)
    keys.before_answer = time_out
    for _ in range(2):
        with pytest.raises(UnavailableError, match="Redis"):
            protocol.join_frontier(driver.db, None, worker.id, worker.token)
    waiting = job_service.get(driver.db, job_id).message
    keys.before_answer = lambda: None

    assert join(worker) == 1
    assert waiting == "On n. Waiting, because Redis does not answer: Timeout."
    assert job_service.get(driver.db, job_id).message == "On n."
    assert driver.do(logs.read, driver.job(job_id), 0).count(b"Redis does not answer") == 1
