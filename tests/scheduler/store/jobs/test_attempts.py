import random
from contextlib import suppress
from functools import partial

import pytest

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MAX_ITEM_BYTES, StopReason
from scheduler.policy.specs import JobSpec
from scheduler.store.cluster import nodes
from scheduler.store.jobs import attempts, jobs, queue
from scheduler.store.results import logs
from tests.support.store_driver import race


def test_a_job_ends_when_its_exit_is_known_and_not_before(driver):
    job_id = driver.submit()
    attempt = driver.start()
    attempt.send(0, "{}")
    attempt.report(items=1)
    assert driver.job(job_id).state == "running"

    for _ in range(2):
        attempt.exit(code=0)

    assert (driver.job(job_id).state, driver.job(job_id).complete) == ("succeeded", True)


def test_repeated_batches_add_nothing_and_a_gap_is_refused(driver):
    job_id = driver.submit()
    attempt = driver.start()

    attempt.send(0, "a", "b")
    race(*[partial(attempt.send, 1, "b", "c")] * 3)
    attempt.send(0, "a", "b")

    with pytest.raises(ConflictError, match="only 3 are stored"):
        attempt.send(4, "e")
    with pytest.raises(ConflictError, match="3 are stored"):
        attempt.report(items=5)
    assert driver.items(job_id) == ["a", "b", "c"]


def test_large_items_and_four_byte_characters_survive(driver):
    job_id = driver.submit(args={"q": "😀"})
    lines = ['"😀 \\u0000 \' %s"', "\\" * MAX_ITEM_BYTES]

    driver.start().send(0, *lines)

    assert driver.items(job_id) == lines
    assert driver.job(job_id).spec.args == {"q": "😀"}


def test_a_claim_can_be_repeated_but_not_contested(driver):
    job_id = driver.submit()
    driver.check_in("other")
    driver.check_in(slots=20)
    driver.assign()

    with pytest.raises(ConflictError, match="not for this node"):
        driver.claim(job_id, node="other")
    outcomes = race(*[partial(driver.claim, job_id)] * 4)
    [winner] = [each for each in outcomes if not isinstance(each, ConflictError)]
    winner.send(0, "a")
    driver.claim(job_id, token=winner.token)

    assert (len(driver.attempts(job_id)), driver.items(job_id)) == (1, ["a"])


def test_a_replaced_attempts_late_writes_are_refused(driver):
    job_id = driver.submit(retries=1)
    old = driver.start()
    old.send(0, "old")
    driver.do(lambda tx: attempts.end(tx, *attempts.lock(tx, old.id)))
    assert driver.assign() == []  # the backoff
    driver.pass_time(seconds=5)
    new = driver.start()

    for late in (partial(old.send, 0, "late"), partial(old.report, items=0)):
        with pytest.raises(ConflictError, match="already ended"):
            late()
    old.exit(code=0)
    new.send(0, "new")

    assert (driver.job(job_id).state, driver.items(job_id)) == ("running", ["new"])
    assert driver.do(nodes.attempts_to_stop, [old.id, new.id]) == [old.id]


def test_retries_run_out_but_a_node_that_was_shut_down_costs_none(driver):
    job_id = driver.submit(retries=1)

    driver.start().exit(intervention=StopReason.NODE_STOPPED)
    driver.start().crash()
    driver.pass_time(seconds=5)
    driver.start().crash()

    job = driver.job(job_id)
    assert (job.state, job.reason, len(driver.attempts(job_id))) == ("failed", "crashed", 3)


def test_cancel_is_immediate_until_a_claim_and_then_waits_for_the_exit(driver):
    waiting = driver.submit()
    driver.check_in()
    driver.assign()
    assert driver.do(attempts.cancel, waiting, "me").state == "cancelled"
    with pytest.raises(ConflictError):
        driver.claim(waiting)

    running = driver.submit(retries=5)
    attempt = driver.start()
    assert driver.do(attempts.cancel, running, "me").state == "running"
    assert driver.do(nodes.attempts_to_stop, [attempt.id]) == [attempt.id]
    attempt.crash()

    assert driver.job(running).state == "cancelled"
    with pytest.raises(ConflictError, match="already ended"):
        driver.do(attempts.cancel, running, "me")


def test_a_node_that_joins_again_gives_up_its_attempts_unless_they_had_finished(driver):
    done = driver.submit()
    finished = driver.start()
    finished.send(0, "{}")
    finished.report(items=1)
    cut_off = driver.submit(retries=0)
    driver.start()
    unclaimed = driver.submit(retries=0)
    driver.assign()

    driver.check_in(key="a-new-key-0123456789")

    outcomes = [(job.state, job.reason) for job in map(driver.job, (done, cut_off, unclaimed))]
    assert outcomes == [("succeeded", "finished"), ("failed", "lost"), ("queued", None)]
    with pytest.raises(ConflictError, match="another node"):
        driver.check_in(joining=False)


def test_jobs_that_no_node_can_take_never_hide_those_behind_them(driver):
    with driver.write() as tx:
        for _ in range(queue.BATCH + 1):
            jobs.submit(tx, JobSpec(spider="shop", labels=["mars"], priority=9))
    first, _, urgent = driver.submit(), driver.submit(), driver.submit(priority=1, labels=["eu"])
    driver.check_in(slots=2, labels=["eu"])

    assert [each.attempt_id for each in driver.assign()] == [urgent, first]
    assert driver.assign() == []


def test_an_id_is_one_job_and_differs_by_case(driver):
    def submit(job_id, **spec):
        return driver.do(jobs.submit, JobSpec(spider="shop", **spec), job_id=job_id).number

    assert submit("a") == submit("a") != submit("A")
    with pytest.raises(ConflictError, match="different job"):
        submit("a", priority=1)


def test_the_log_takes_each_byte_once_and_reads_from_any_offset(driver):
    job_id = driver.submit()
    attempt = driver.start()
    start = driver.job(job_id).log_size

    for offset, data in [(0, b"ab\xff"), (0, b"ab\xff\0"), (0, b"ab"), (4, b"cd")]:
        with driver.write() as tx:
            logs.append(tx, *attempts.lock(tx, attempt.id), offset, data)

    for skip in range(8):
        assert driver.do(logs.read, driver.job(job_id), start + skip) == b"ab\xff\0cd"[skip:]


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_events_gives_a_job_two_live_attempts_or_mixed_items(driver, seed):
    chance = random.Random(seed)
    job_ids, claimed, sent = [driver.submit(retries=3) for _ in range(4)], [], {}

    def start():
        driver.check_in()
        claimed.extend(driver.claim(each.attempt_id) for each in driver.assign())

    def send(attempt):
        attempt.send(sent.get(attempt.id, 0), attempt.id)
        sent[attempt.id] = sent.get(attempt.id, 0) + 1

    def finish(attempt):
        attempt.report(items=sent.get(attempt.id, 0))
        attempt.exit(code=0)

    def cancel(attempt):
        driver.do(attempts.cancel, attempt.job_id, "me")

    for _ in range(60):
        driver.pass_time(seconds=10)
        start()
        [event] = chance.choices([send, finish, lambda each: each.crash(), cancel], [20, 3, 4, 1])
        with suppress(ConflictError):
            event(chance.choice(claimed[-6:]))
        live = [each.job_number for each in driver.do(attempts.list_active)]
        assert len(live) == len(set(live))

    for job in map(driver.job, job_ids):
        last = [attempt.id for attempt in claimed if attempt.job_id == job.id][-1]
        assert driver.items(job.id) == [last] * sent.get(last, 0)
        assert len(driver.attempts(job.id)) <= 4
