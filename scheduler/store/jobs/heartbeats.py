"""Records heartbeats. They are by far the most frequent write, so most take one statement."""

from functools import cache

from sqlalchemy import BigInteger, Boolean, Executable, bindparam, case, false, select, update

from crawlplatform.protocol import Heartbeat
from scheduler.policy.states import State
from scheduler.store.auth import tokens
from scheduler.store.database import Transaction, clock
from scheduler.store.jobs import attempts
from scheduler.store.tables import Attempt, Job


def record_quickly(tx: Transaction, attempt_id: str, token: str, heartbeat: Heartbeat) -> bool:
    """Record an ordinary heartbeat. If this returns False, call ``record`` in a new transaction.

    An update that waited for the attempt's row keeps it locked even if the row no longer matches.
    Locking the job after that would deadlock with every other write, which locks the job first.
    """
    values: dict[str, object] = {
        "own_id": attempt_id,
        "digest": tokens.digest(token),
        "new_progress": heartbeat.progress,
        "new_waiting": heartbeat.waiting,
        "is_limited": heartbeat.is_rate_limited,
        "ignoring": heartbeat.ignores_robots,
    }
    if heartbeat.stats:
        values["new_stats"] = heartbeat.stats
    statement = _fast_update(tx.dialect, with_stats=bool(heartbeat.stats))
    return bool(tx.connection().execute(statement, values).rowcount)


def record(tx: Transaction, attempt_id: str, token: str, heartbeat: Heartbeat) -> None:
    job, attempt = attempts.lock_running(tx, attempt_id, token)
    job.ignores_robots |= heartbeat.ignores_robots
    attempt.waiting, attempt.is_rate_limited = heartbeat.waiting, heartbeat.is_rate_limited
    if heartbeat.stats and attempt.report is None:  # the report has the final ones
        attempt.stats = heartbeat.stats
    if heartbeat.progress != attempt.progress:
        attempt.progress, attempt.progressed_at = heartbeat.progress, tx.now


@cache
def _fast_update(dialect: str, *, with_stats: bool) -> Executable:
    """Matches only if ``attempts.lock_running`` would succeed and the job needs no change."""
    now, progress = clock(dialect), bindparam("new_progress", type_=BigInteger)
    job_unchanged = select(Job.number).where(
        Job.number == Attempt.job_number,
        (Attempt.generation == 0) | (Attempt.generation == Job.generation),
        Job.ignores_robots | (bindparam("ignoring", type_=Boolean) == false()),
    )
    own = (Attempt.id == bindparam("own_id"), Attempt.token_digest == bindparam("digest"))
    running = (Attempt.state == State.RUNNING, Attempt.report.is_(None))
    # The order matters, since on MySQL each assignment sees the ones before it.
    return (
        update(Attempt)
        .where(*own, *running, job_unchanged.exists())
        .ordered_values(
            (
                Attempt.progressed_at,
                case((Attempt.progress == progress, Attempt.progressed_at), else_=now),
            ),
            (Attempt.progress, progress),
            (Attempt.waiting, bindparam("new_waiting")),
            (Attempt.is_rate_limited, bindparam("is_limited", type_=Boolean)),
            (Attempt.last_contact_at, now),
            *([(Attempt.stats, bindparam("new_stats"))] if with_stats else []),
        )
    )
