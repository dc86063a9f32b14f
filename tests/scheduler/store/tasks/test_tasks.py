"""Tasks: claims, crashes and the end of their job."""

import random
from collections import Counter

import pytest
from sqlalchemy import func, select

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Outcome, StopReason
from scheduler.store import retention
from scheduler.store.alerts import alerts
from scheduler.store.jobs import attempts, jobs
from scheduler.store.tables import TaskListEntry, TaskRow
from scheduler.store.tasks import task_claims, task_lists, tasks, url_crawls
from tests.support.store_driver import race
from tests.support.task_worker import TIMEOUT, start_workers


def task_summary(driver, job_id):
    found = driver.do(lambda tx: tasks.page(tx, jobs.get(tx, job_id), [], first=0, limit=1000))
    return {task.key: (task.state, task.tries) for task in found}


def test_attempts_scale_with_the_open_tasks_and_never_claim_the_same_one(driver):
    keys = [f"{number:03}" for number in range(35)]
    job_id = driver.submit(tasks=[*keys, "007"], workers=8, batch_size=10)
    workers = start_workers(driver)

    claimed = race(*(lambda worker=worker: worker.claim(10) for worker in workers))

    assert (len(workers), sorted(key for each in claimed for key in each)) == (4, keys)
    workers[0].do()
    workers[0].finish()
    assert start_workers(driver) == []
    for worker in workers[1:]:
        worker.do()
        worker.finish()
    assert (sorted(driver.items(job_id)), driver.job(job_id).message) == (
        keys,
        "35 items from 35 tasks.",
    )


def test_a_call_whose_reply_was_lost_can_be_repeated(driver):
    job_id = driver.submit(tasks=list("abcd"))
    [worker] = start_workers(driver)
    worker.exchange(want=2)
    assert worker.claim(2) == ["a", "b"]
    results = [worker.result("a"), worker.result("b", Outcome.LOST)]

    for _ in range(2):
        worker.exchange(results=results)
    driver.pass_time(minutes=1)
    worker.claim(1)
    worker.exchange(results=results)

    assert driver.items(job_id) == ["a"]
    assert task_summary(driver, job_id)["b"] == ("running", 1)


def test_a_task_that_kills_its_process_fails_alone_and_costs_the_job_no_retry(driver):
    job_id = driver.submit(tasks=["a", "poison", "b"], retries=0)

    while workers := start_workers(driver):
        while (claimed := workers[0].claim()) and "poison" not in claimed:
            workers[0].do()
        if claimed:
            workers[0].do(*claimed, last=False)
            workers[0].running.crash()
        else:
            workers[0].finish()

    job = driver.job(job_id)
    assert (job.state, job.complete, sorted(driver.items(job_id))) == (
        "succeeded",
        False,
        ["a", "b"],
    )
    assert task_summary(driver, job_id) == {
        "a": ("succeeded", 1),
        "poison": ("failed", 3),
        "b": ("succeeded", 1),
    }
    assert "1 task failed: for poison, The process was killed by SIGKILL" in job.message


def test_a_task_that_outgrows_the_memory_ceiling_fails_too(driver):
    job_id = driver.submit(tasks=["fat"])

    for _ in range(3):
        [worker] = start_workers(driver)
        worker.claim()
        worker.exchange(leaving=True)
        worker.running.exit(intervention=StopReason.RECYCLED)

    assert task_summary(driver, job_id) == {"fat": ("failed", 3)}


def test_failed_tasks_raise_one_alert_fail_the_job_if_a_majority_and_can_be_retried(driver):
    job_id = driver.submit(tasks=list("abc"))
    [worker] = start_workers(driver)

    def fail_all():
        while worker.claim():
            worker.do(outcome=Outcome.LOST, cause="HTTP 500")
            assert worker.claim() == []
            driver.pass_time(minutes=1)
        assert set(task_summary(driver, job_id).values()) == {("failed", 3)}

    fail_all()
    requeued = driver.do(lambda tx: tasks.requeue_failed(tx, jobs.get(tx, job_id), 0))
    fail_all()
    worker.finish()

    [alert] = driver.do(alerts.list_newest, limit=9)
    assert (requeued, alert.subject, alert.count) == (3, f"job {job_id}", 6)
    assert (driver.job(job_id).reason, driver.items(job_id)) == ("tasks_failed", [])


def test_a_hung_task_is_taken_back_and_its_late_result_is_ignored(driver):
    job_id = driver.submit(tasks=["waiting", "hung"])
    [worker] = start_workers(driver)
    worker.claim()
    for _ in range(2):
        driver.pass_time(minutes=6)
        worker.exchange(moving=[0])

    assert driver.do(task_claims.attempts_with_overdue, TIMEOUT) == [worker.running.id]
    worker.call(task_claims.release_overdue, TIMEOUT, "It hung.")

    assert worker.exchange().withdrawn == [1]
    worker.do()
    assert task_summary(driver, job_id) == {"waiting": ("succeeded", 0), "hung": ("queued", 1)}
    assert driver.items(job_id) == ["waiting"]


def test_a_stopped_node_costs_no_try_and_cancelling_accounts_for_every_task(driver):
    job_id = driver.submit(tasks=list("abcd"))
    [worker] = start_workers(driver)
    worker.claim(2)
    worker.do("a")
    worker.running.exit(intervention=StopReason.NODE_STOPPED)

    driver.do(attempts.cancel, job_id, "me")

    assert list(task_summary(driver, job_id).values()) == [
        ("succeeded", 0),
        *[("cancelled", 0)] * 3,
    ]
    assert driver.job(job_id).task_counts.cancelled == 3


def test_a_replaced_list_is_kept_until_its_job_expires(driver):
    def save(*keys):
        return task_lists.save(driver.write, "ids", ((key, {}) for key in keys), temporary=False)

    def clean_up():
        driver.pass_time(days=2)
        while driver.do(retention.expire_jobs, driver.now) + driver.do(retention.expire_list):
            pass
        return [
            driver.do(lambda tx, t=t: tx.scalar(select(func.count()).select_from(t)))
            for t in (TaskListEntry, TaskRow)
        ]

    assert save("a", "A", "a").duplicates == 1
    driver.schedule(tasks="ids")
    job_id = driver.submit(tasks="ids")
    save("new")
    with pytest.raises(InvalidError, match="has no task"):
        save()
    assert clean_up() == [3, 0]

    [worker] = start_workers(driver)
    assert worker.claim() == ["a", "A"]
    worker.do()
    worker.finish()
    assert (clean_up(), driver.items(job_id)) == ([1, 0], ["a", "A"])


def test_the_job_that_serves_urls_is_told_when_a_new_release_replaces_it(driver):
    def post(version):
        driver.deploy(version, spiders=["page"])
        driver.do(url_crawls.submit, "http://a.com/", {}, workers=1)

    post("2")
    [worker] = start_workers(driver)
    assert not worker.exchange().superseded

    post("3")

    assert worker.exchange().superseded


def test_reserved_slots_are_kept_for_their_label(driver):
    driver.check_in(slots=3, reserved={"hourly": 1})
    driver.submit(tasks=list("abcdef"), workers=6, batch_size=1)
    assert len(driver.assign()) == 2

    urgent = driver.submit(labels=["hourly"])
    driver.submit(labels=["hourly"])

    assert [each.attempt_id for each in driver.assign()] == [urgent]


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_the_counts_are_true_and_each_success_has_its_items_once(driver, seed):
    chance, workers = random.Random(seed), []
    job_id = driver.submit(tasks=list(map(str, range(20))), workers=3, batch_size=4, retries=0)

    while driver.job(job_id).state.active:
        workers += start_workers(driver)
        worker, luck = chance.choice(workers), chance.random()
        if not (worker.held or worker.claim(4)):
            workers.remove(worker)
            worker.finish()
        elif luck < 0.15:
            workers.remove(worker)
            worker.running.crash()
        else:
            outcome = Outcome.LOST if luck < 0.3 else Outcome.USABLE
            worker.do(chance.choice(list(worker.held)), outcome=outcome, last=luck < 0.9)

    states = {key: state for key, (state, _) in task_summary(driver, job_id).items()}
    assert +Counter(driver.job(job_id).task_counts.by_state()) == Counter(states.values())
    assert sorted(driver.items(job_id)) == sorted(
        key for key in states if states[key] == "succeeded"
    )
    assert set(states.values()) <= {"succeeded", "failed"}
