"""Work on more rows than one transaction may touch. The write guard fails a test that tries."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from sqlalchemy import func, insert, select, update

from crawlplatform.client import persist
from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.protocol import (
    MB,
    AttemptClaim,
    Exit,
    Inspection,
    NodeStatus,
    Outcome,
    Role,
    TaskExchange,
    TaskResult,
    WorkUnit,
)
from scheduler.config import Config
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason, State
from scheduler.policy.verdict import Verdict
from scheduler.services import jobs as job_service
from scheduler.services import protocol
from scheduler.services import releases as release_service
from scheduler.services import replays as replay_service
from scheduler.services import tasks as task_service
from scheduler.store import batches, retention
from scheduler.store.jobs import archives, attempts, jobs
from scheduler.store.releases import releases
from scheduler.store.results import item_writes, logs
from scheduler.store.tables import (
    Attempt,
    EggPart,
    Item,
    Job,
    JobFile,
    LogChunk,
    StartUrl,
    TaskRow,
    UnitOutcome,
)
from scheduler.store.tasks import tasks
from tests.support import write_guard
from tests.support.store_driver import KEY
from tests.support.write_guard import Work

pytestmark = pytest.mark.long

CONFIG = Config()
MANY = 3 * batches.ROWS_PER_BATCH + 1
LOST = Verdict(Reason.LOST, "Nothing was heard.")


@pytest.fixture(autouse=True)
def _tight_limits(driver, monkeypatch):
    """A batch is read and then deleted, and no transaction here needs to touch more than that."""
    driver.now = datetime.now(UTC) - timedelta(days=30)
    limits = Work(statements=600, rows=2 * batches.ROWS_PER_BATCH + 200, bytes_sent=9 * MB)
    monkeypatch.setattr(write_guard, "LIMITS", limits)


def count(driver, table, *conditions):
    return driver.do(
        lambda tx: tx.scalar(select(func.count()).select_from(table).where(*conditions))
    )


def fill(driver, table, job_id, row_of, rows=MANY):
    own = {"job_number": driver.job(job_id).number}
    with driver.write() as tx:
        tx.connection().execute(insert(table), [own | row_of(number) for number in range(rows)])


def add_items(driver, job_id, unit_of=lambda _: "", *, rows=MANY, data="{}"):
    with driver.write() as tx:
        found = [(unit_of(number), number, data) for number in range(rows)]
        item_writes._insert(tx, jobs.get(tx, job_id), found)


def add_outcomes(driver, job_id):
    lost = {"url": "", "outcome": Outcome.LOST, "cause": "", "settled": False}
    fill(driver, UnitOutcome, job_id, lambda number: lost | {"unit": f"u{number}"})


def add_tasks(driver, job_id, state):
    times = dict.fromkeys(("created_at", "touched_at"), driver.now)
    task = {"key": "k", "data": "{}", "state": state, **times}
    fill(driver, TaskRow, job_id, lambda number: task | {"position": number + 1})
    with driver.write() as tx:
        tasks.update_counts(jobs.get(tx, job_id), **{state: MANY})


def exchange(running, **message):
    call = (running.driver.db, CONFIG, running.id, running.token, TaskExchange(**message))
    return persist(lambda: protocol.exchange_tasks(*call))


def exhaust(driver, step, *arguments):
    while driver.do(step, *arguments):
        pass


def test_a_retry_deletes_the_old_items_over_several_calls_of_its_node(driver, monkeypatch):
    job_id = driver.submit(retries=1)
    first = driver.start()
    add_items(driver, job_id)
    add_outcomes(driver, job_id)
    first.crash()
    driver.pass_time(minutes=1)
    driver.check_in()
    [second] = driver.assign()
    request = AttemptClaim(node_id="n", node_key=KEY, token="t" * 16)
    claim = partial(protocol.claim, driver.db, CONFIG, None, second.attempt_id, request)

    with monkeypatch.context() as patch:
        patch.setattr(protocol, "SECONDS_PER_CALL", -1)
        with pytest.raises(UnavailableError, match="more rows to change"):
            claim()
    waiting, attempt = job_service.get(driver.db, job_id), driver.attempts(job_id)[-1]
    persist(claim)

    assert waiting.message.endswith("items are deleted first: 4,001 to go.")
    assert attempt.last_contact_at > driver.now
    job = driver.job(job_id)
    assert (job.state, job.items, job.fill_rates.items) == ("running", 0, 0)
    assert (count(driver, Item), count(driver, UnitOutcome)) == (0, 0)


def test_large_items_are_deleted_a_few_at_a_time(driver):
    job_id = driver.submit()
    for number in range(14):
        add_items(driver, job_id, lambda _, unit=f"u{number}": unit, rows=1, data="x" * MB)

    deleted = driver.do(lambda tx: item_writes.delete_oldest(tx, jobs.get(tx, job_id)))

    assert 4 <= deleted <= 8
    assert count(driver, Item) == driver.job(job_id).items == 14 - deleted


@pytest.fixture
def with_large_tasks(driver):
    """An attempt that has sent many items for each of two unfinished tasks, and those tasks."""
    job_id = driver.submit(tasks=["a", "b"])
    orders = exchange(running := driver.start(), want=2).orders
    add_items(driver, job_id, lambda number: f"task{number % 2}", rows=2 * MANY)
    return running, orders


def result(order, outcome):
    unit = WorkUnit(id=f"task{order.position}", url="", outcome=outcome, first=2 * MANY)
    return TaskResult(position=order.position, turn=order.turn, unit=unit)


def test_a_crash_discards_the_items_of_unfinished_tasks(driver, with_large_tasks):
    running, _ = with_large_tasks

    persist(lambda: protocol.record_exit(driver.db, running.id, running.token, Exit(code=1)))

    job = driver.job(running.job_id)
    assert (job.task_counts.queued, job.items, job.fill_rates.items) == (2, 0, 0)
    assert count(driver, Item) == 0


def test_a_task_that_fails_loses_its_items_and_the_other_keeps_its_own(driver, with_large_tasks):
    running, (failing, good) = with_large_tasks

    exchange(running, results=[result(failing, Outcome.LOST), result(good, Outcome.USABLE)])

    assert count(driver, Item) == count(driver, Item, Item.unit == "task1") == MANY
    assert count(driver, TaskRow, TaskRow.tries == 1, TaskRow.state == State.QUEUED) == 1


def test_a_silent_attempt_that_returns_does_again_the_task_that_lost_items(
    driver, with_large_tasks
):
    running, (trimmed, whole) = with_large_tasks
    driver.do(lambda tx: attempts.end(tx, *attempts.lock(tx, running.id), LOST))  # as rescue does

    reply = exchange(running, results=[result(each, Outcome.USABLE) for each in (trimmed, whole)])

    assert [order.key for order in reply.orders] == [trimmed.key]
    assert driver.job(running.job_id).task_counts.succeeded == 1
    assert count(driver, Item, Item.unit == "task1") == MANY


def test_a_full_batch_of_tasks_can_fail_or_be_given_back_at_once(driver, monkeypatch):
    monkeypatch.setattr(write_guard.LIMITS, "rows", 12_000)
    job_id = driver.submit(tasks=list(map(str, range(1000))), batch_size=1000)
    orders = exchange(running := driver.start(), want=1000).orders
    failures = [result(each, Outcome.LOST).model_copy(update={"final": True}) for each in orders]

    exchange(running, results=failures[:500], leaving=True)

    counts = driver.job(job_id).task_counts
    assert (counts.failed, counts.queued) == (500, 500)


def test_failed_tasks_are_queued_again(driver):
    job_id = driver.submit(tasks=["a"])
    add_tasks(driver, job_id, State.FAILED)

    view = task_service.retry_failed(driver.db, Role.ADMIN, job_id)

    assert (view.tasks["queued"], view.tasks["failed"]) == (MANY + 1, 0)
    assert count(driver, TaskRow, TaskRow.state == State.QUEUED) == MANY


def test_queued_tasks_show_as_cancelled_before_their_rows_have_changed(driver):
    def listed(state):
        found = task_service.list_for_job(driver.db, job_id, state, 10, MANY).results
        return [(task.state, task.error) for task in found]

    job_id = driver.submit(tasks=["a"])
    add_tasks(driver, job_id, State.QUEUED)

    driver.do(attempts.cancel, job_id, "me")

    cancelled = [("cancelled", "Its job ended first. Cancelled with the token me.")]
    assert [listed(each) for each in (None, State.CANCELLED, State.QUEUED)] == [cancelled] * 2 + [
        []
    ]
    [job] = driver.do(tasks.ended_jobs_with_queued)
    exhaust(driver, tasks.cancel_some_queued, job)
    assert count(driver, TaskRow, TaskRow.state == State.CANCELLED) == MANY
    assert (listed(State.CANCELLED), driver.do(tasks.ended_jobs_with_queued)) == (cancelled, [])


def test_everything_that_a_job_owns_expires(driver):
    job_id = driver.submit(retries=0)
    driver.start().crash()
    log_size = driver.job(job_id).log_size
    file = {
        "generation": 1,
        "name": "",
        "size": 0,
        "node": "",
        "attempt": 1,
        "bundle": 0,
        "start": 0,
    }
    add_items(driver, job_id)
    add_outcomes(driver, job_id)
    add_tasks(driver, job_id, State.FAILED)
    fill(driver, JobFile, job_id, lambda number: file | {"id": str(number)})
    fill(driver, StartUrl, job_id, lambda number: {"digest": str(number), "data": b""})
    fill(driver, LogChunk, job_id, lambda n: {"end_offset": log_size + n + 1, "data": b"x"})
    driver.do(lambda tx: tx.execute(update(Job).values(log_size=log_size + MANY)))
    driver.pass_time(days=1)

    driver.do(archives.mark_deleted, driver.job(job_id).number)
    driver.do(retention.expire_logs, driver.now)
    exhaust(driver, retention.expire_jobs, driver.now)
    exhaust(driver, retention.expire_items, driver.now)

    tables = (Job, Item, UnitOutcome, TaskRow, JobFile, StartUrl, LogChunk)
    assert [table for table in tables if count(driver, table)] == []


def test_a_partly_expired_log_gives_no_bytes_from_a_later_offset(driver):
    job_id = driver.submit()
    fill(driver, LogChunk, job_id, lambda number: {"end_offset": number + 1, "data": b"x"})
    driver.do(lambda tx: tx.execute(update(Job).values(log_size=MANY)))

    deleted = driver.do(lambda tx: logs.delete_some(tx, jobs.get(tx, job_id)))

    job = driver.job(job_id)
    assert [driver.do(logs.read, job, at)[:1] for at in (0, deleted - 1, deleted)] == [
        b"",
        b"",
        b"x",
    ]


def test_a_deleted_projects_egg_is_gone_at_once_and_its_rows_follow(driver):
    driver.deploy("large", egg=bytes(10 * MB))
    kept = releases.stage(driver.db, "other", "1", b"kept")

    driver.do(releases.remove, "crawlplatform")
    deleted = list(iter(lambda: driver.do(releases.delete_unused_parts), 0))

    assert (sum(deleted), max(deleted)) == (11, releases.PARTS_PER_BATCH)
    assert (count(driver, EggPart), driver.do(releases.read_egg, kept.id)) == (1, b"kept")


def test_a_restarted_node_gives_up_all_of_its_attempts(driver):
    for _ in range(50):
        driver.submit(retries=0)
    driver.check_in(slots=50)
    for each in driver.assign():
        driver.claim(each.attempt_id)
    restarted = {"key": "x" * 16, "joining": True, "slots": 1, "labels": [], "attempts": []}
    status = NodeStatus(name="n", url="http://n", **restarted)

    persist(lambda: protocol.check_in(driver.db, None, "n", status))

    assert count(driver, Attempt, Attempt.reason == Reason.LOST) == 50


def copy_job(driver, job_id, changes):
    """Store a copy of a job for each dict of changed columns."""
    with driver.write() as tx:
        table = Job.__table__
        row = dict(tx.execute(select(table).where(Job.id == job_id)).mappings().one())
        del row["number"]
        rows = [row | {"id": f"copy{n}"} | each for n, each in enumerate(changes)]
        tx.connection().execute(insert(table), rows)


@pytest.fixture
def archived_job(driver):
    driver.schedule(archive=True, cron="* * * * *")
    driver.pass_time(minutes=1)
    driver.cron()
    (running := driver.start()).succeed()
    return running.job_id


def test_a_long_period_is_replayed(driver, archived_job):
    times = [driver.now + timedelta(hours=number + 1) for number in range(69)]
    copy_job(driver, archived_job, [{"as_of": each, "planned_at": each} for each in times])

    done = replay_service.replay_schedule(
        driver.db, Role.ADMIN, "s", driver.now - timedelta(days=1), failed=False
    )

    assert (len(done.results), done.skipped) == (70, [])


def test_no_replay_is_queued_if_a_later_one_is_refused(driver, archived_job):
    times = [driver.now + timedelta(hours=number + 1) for number in range(batches.JOBS_PER_BATCH)]
    copy_job(driver, archived_job, [{"as_of": each, "planned_at": each} for each in times])
    gone = {"spider": "gone", "spec": JobSpec(spider="gone", archive=True)}
    driver.do(lambda tx: tx.execute(update(Job).filter_by(as_of=times[-1]).values(gone)))

    with pytest.raises(InvalidError, match="has no spider 'gone'"):
        replay_service.replay_schedule(
            driver.db, Role.ADMIN, "s", driver.now - timedelta(days=1), failed=False
        )

    assert count(driver, Job, Job.replay_of.is_not(None)) == 0


def test_many_unusual_jobs_are_accepted(driver, archived_job):
    unusual = {"state": State.FAILED, "reason": Reason.UNUSUAL}
    times = [driver.now + timedelta(hours=number + 1) for number in range(70)]
    copy_job(driver, archived_job, [unusual | {"as_of": each} for each in times])

    accepted = job_service.accept(driver.db, "copy69")

    assert [job.id for job in accepted] == [f"copy{number}" for number in range(69, -1, -1)]
    assert count(driver, Job, Job.is_baseline) == driver.job("copy69").is_baseline == 1


def test_a_release_is_verified_once_against_each_of_many_schedules(driver, archived_job):
    for number in range(119):
        driver.schedule(f"s{number}")
    copy_job(driver, archived_job, [{"series": f"schedule:s{number}"} for number in range(119)])
    staged = releases.stage(driver.db, "crawlplatform", "2", b"egg")
    driver.do(releases.accept, staged.id, Inspection(spiders=["shop"]), candidate=True)

    first, again = (release_service.verify(driver.db, staged.id) for _ in range(2))

    assert [each.job.id for each in first] == [each.job.id for each in again]
    assert count(driver, Job, Job.is_verification) == len(first) == 120
