"""Tasks through claims, deaths and the end of their job."""

import random
from collections import Counter
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from crawlplatform.errors import InvalidError
from crawlplatform.protocol import Outcome, StopReason, TaskExchange, TaskResult, WorkUnit
from scheduler.store import retention
from scheduler.store.alerts import alerts
from scheduler.store.jobs import attempts, jobs
from scheduler.store.tables import TaskListEntry, TaskRow
from scheduler.store.tasks import task_claims, task_lists, tasks, url_crawls
from tests.support.store_driver import race

TIMEOUT = timedelta(minutes=10)


class Hand:
    def __init__(self, running):
        self.running, self.held = running, {}

    def call(self, step, *arguments):
        with self.running.driver.write() as tx:
            return step(
                tx, *attempts.lock_running(tx, self.running.id, self.running.token), *arguments
            )

    def say(self, **message):
        holding = [order.position for order in self.held.values()]
        return self.call(task_claims.exchange, TaskExchange(holding=holding, **message), TIMEOUT)

    def claim(self, want=100):
        orders = self.say(want=want, idle=not self.held).orders
        self.held |= {order.key: order for order in orders}
        return [order.key for order in orders]

    def result(self, key, outcome=Outcome.USABLE, cause="", *, last=True):
        order = self.held.pop(key) if last else self.held[key]
        unit = WorkUnit(
            id=f"task{order.position}", url="", outcome=outcome, cause=cause, items=[key], last=last
        )
        return TaskResult(position=order.position, turn=order.turn, unit=unit)

    def do(self, *keys, **how):
        self.say(results=[self.result(key, **how) for key in keys or list(self.held)])

    def finish(self):
        self.running.report()
        self.running.exit(code=0)


def hire(driver):
    driver.pass_time(minutes=1)
    driver.check_in()
    return [Hand(driver.claim(each.attempt_id)) for each in driver.assign()]


def standing(driver, job_id):
    found = driver.do(lambda tx: tasks.page(tx, jobs.get(tx, job_id), [], first=0, limit=1000))
    return {task.key: (task.state, task.tries) for task in found}


def test_attempts_follow_the_backlog_and_never_claim_the_same_task(driver):
    keys = [f"{number:03}" for number in range(35)]
    job_id = driver.submit(tasks=[*keys, "007"], workers=8, batch_size=10)
    hands = hire(driver)

    claimed = race(*(lambda hand=hand: hand.claim(10) for hand in hands))

    assert (len(hands), sorted(key for each in claimed for key in each)) == (4, keys)
    hands[0].do()
    hands[0].finish()
    assert hire(driver) == []
    for hand in hands[1:]:
        hand.do()
        hand.finish()
    assert (sorted(driver.items(job_id)), driver.job(job_id).message) == (
        keys,
        "35 items from 35 tasks.",
    )


def test_a_call_whose_reply_was_lost_can_be_repeated(driver):
    job_id = driver.submit(tasks=list("abcd"))
    [hand] = hire(driver)
    hand.say(want=2)
    assert hand.claim(2) == ["a", "b"]
    results = [hand.result("a"), hand.result("b", Outcome.LOST)]

    for _ in range(2):
        hand.say(results=results)
    driver.pass_time(minutes=1)
    hand.claim(1)
    hand.say(results=results)

    assert driver.items(job_id) == ["a"]
    assert standing(driver, job_id)["b"] == ("running", 1)


def test_a_task_that_kills_its_process_fails_alone_and_costs_the_job_no_retry(driver):
    job_id = driver.submit(tasks=["a", "poison", "b"], retries=0)

    while hands := hire(driver):
        while (claimed := hands[0].claim()) and "poison" not in claimed:
            hands[0].do()
        if claimed:
            hands[0].do(*claimed, last=False)
            hands[0].running.crash()
        else:
            hands[0].finish()

    job = driver.job(job_id)
    assert (job.state, job.complete, sorted(driver.items(job_id))) == (
        "succeeded",
        False,
        ["a", "b"],
    )
    assert standing(driver, job_id) == {
        "a": ("succeeded", 1),
        "poison": ("failed", 3),
        "b": ("succeeded", 1),
    }
    assert "1 task failed: for poison, The process was killed by SIGKILL" in job.message


def test_a_task_that_outgrows_the_memory_ceiling_fails_too(driver):
    job_id = driver.submit(tasks=["fat"])

    for _ in range(3):
        [hand] = hire(driver)
        hand.claim()
        hand.say(leaving=True)
        hand.running.exit(intervention=StopReason.RECYCLED)

    assert standing(driver, job_id) == {"fat": ("failed", 3)}


def test_failed_tasks_raise_one_event_fail_the_job_if_they_are_most_and_can_be_retried(driver):
    job_id = driver.submit(tasks=list("abc"))
    [hand] = hire(driver)

    def fail_all():
        while hand.claim():
            hand.do(outcome=Outcome.LOST, cause="HTTP 500")
            assert hand.claim() == []
            driver.pass_time(minutes=1)
        assert set(standing(driver, job_id).values()) == {("failed", 3)}

    fail_all()
    requeued = driver.do(lambda tx: tasks.requeue_failed(tx, jobs.get(tx, job_id)))
    fail_all()
    hand.finish()

    [alert] = driver.do(alerts.list_newest, limit=9)
    assert (requeued, alert.subject, alert.count) == (3, f"job {job_id}", 6)
    assert (driver.job(job_id).reason, driver.items(job_id)) == ("tasks_failed", [])


def test_a_task_that_does_not_move_is_taken_back_and_its_late_result_is_ignored(driver):
    job_id = driver.submit(tasks=["waiting", "hung"])
    [hand] = hire(driver)
    hand.claim()
    for _ in range(2):
        driver.pass_time(minutes=6)
        hand.say(moving=[0])

    assert driver.do(task_claims.attempts_with_overdue, TIMEOUT) == [hand.running.id]
    hand.call(task_claims.release_overdue, TIMEOUT, "It hung.")

    assert hand.say().withdrawn == [1]
    hand.do()
    assert standing(driver, job_id) == {"waiting": ("succeeded", 0), "hung": ("queued", 1)}
    assert driver.items(job_id) == ["waiting"]


def test_a_stopped_node_costs_no_try_and_cancelling_accounts_for_every_task(driver):
    job_id = driver.submit(tasks=list("abcd"))
    [hand] = hire(driver)
    hand.claim(2)
    hand.do("a")
    hand.running.exit(intervention=StopReason.NODE_STOPPED)

    driver.do(attempts.cancel, job_id, "me")

    assert list(standing(driver, job_id).values()) == [("succeeded", 0), *[("cancelled", 0)] * 3]
    assert driver.job(job_id).task_counts.cancelled == 3


def test_a_job_keeps_its_list_and_both_go_in_the_end(driver):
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

    [hand] = hire(driver)
    assert hand.claim() == ["a", "A"]
    hand.do()
    hand.finish()
    assert (clean_up(), driver.items(job_id)) == ([1, 0], ["a", "A"])


def test_a_warm_job_is_told_when_a_new_release_has_a_job_of_its_own(driver):
    def post(version):
        driver.deploy(version, spiders=["page"])
        driver.do(url_crawls.submit, "http://a.com/", {}, workers=1)

    post("2")
    [hand] = hire(driver)
    assert not hand.say().superseded

    post("3")

    assert hand.say().superseded


def test_reserved_slots_are_kept_for_their_label(driver):
    driver.check_in(slots=3, reserved={"hourly": 1})
    driver.submit(tasks=list("abcdef"), workers=6, batch_size=1)
    assert len(driver.assign()) == 2

    urgent = driver.submit(labels=["hourly"])
    driver.submit(labels=["hourly"])

    assert [each.attempt_id for each in driver.assign()] == [urgent]


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_the_counts_are_true_and_each_success_has_its_items_once(driver, seed):
    chance, hands = random.Random(seed), []
    job_id = driver.submit(tasks=list(map(str, range(20))), workers=3, batch_size=4, retries=0)

    while driver.job(job_id).state.active:
        hands += hire(driver)
        hand, luck = chance.choice(hands), chance.random()
        if not (hand.held or hand.claim(4)):
            hands.remove(hand)
            hand.finish()
        elif luck < 0.15:
            hands.remove(hand)
            hand.running.crash()
        else:
            outcome = Outcome.LOST if luck < 0.3 else Outcome.USABLE
            hand.do(chance.choice(list(hand.held)), outcome=outcome, last=luck < 0.9)

    states = {key: state for key, (state, _) in standing(driver, job_id).items()}
    assert +Counter(driver.job(job_id).task_counts.by_state()) == Counter(states.values())
    assert sorted(driver.items(job_id)) == sorted(
        key for key in states if states[key] == "succeeded"
    )
    assert set(states.values()) <= {"succeeded", "failed"}
