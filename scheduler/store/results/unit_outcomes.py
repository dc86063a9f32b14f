"""The outcome of each request of a frontier job, and of the failed requests of other jobs."""

from collections.abc import Sequence

from sqlalchemy import delete, func, insert, select

from crawlplatform.protocol import ErrorSummary, Outcome, WorkUnit
from scheduler.store import batches
from scheduler.store.database import Transaction
from scheduler.store.results import item_writes
from scheduler.store.tables import Job, UnitOutcome

FAILURES = [outcome for outcome in Outcome if outcome.is_failure]
CAUSES_SAMPLED = 10_000  # a unit's id is a digest, so the first ones are a fair sample


def save(tx: Transaction, job: Job, units: Sequence[WorkUnit]) -> None:
    """Store units. A repeated unit replaces its outcome, and its items unless they are settled.

    Items are settled once their unit has yielded some without a failure. A second visit might find
    the site down, or have its items dropped by a pipeline that removes duplicates.
    """
    of_job = UnitOutcome.job_number == job.number
    known = UnitOutcome.unit.in_({unit.id for unit in units})
    settled = set(tx.scalars(select(UnitOutcome.unit).where(of_job, known, UnitOutcome.settled)))
    wanted = {}
    for unit in (unit for unit in units if unit.id not in settled):
        wanted[unit.id, unit.first] = unit
        if unit.last and (unit.first or unit.items) and not unit.outcome.is_failure:
            settled.add(unit.id)
    item_writes.replace(tx, job, list(wanted.values()))
    if ended := {unit.id: unit for unit in units if unit.last}:
        tx.execute(delete(UnitOutcome).where(of_job, UnitOutcome.unit.in_(ended)))
        rows = [_row(job, unit, settled=unit.id in settled) for unit in ended.values()]
        tx.connection().execute(insert(UnitOutcome), rows)


def delete_some(tx: Transaction, job: Job) -> int:
    return batches.delete_some(tx, UnitOutcome.unit, UnitOutcome.job_number == job.number)


def delete_some_usable(tx: Transaction, job: Job) -> int:
    """Delete a batch of the outcomes that only the verdict needed."""
    of_job = UnitOutcome.job_number == job.number
    return sum(
        batches.delete_some(tx, UnitOutcome.unit, of_job, UnitOutcome.outcome == outcome)
        for outcome in Outcome
        if not outcome.is_failure
    )


def summary(tx: Transaction, job: Job) -> dict[Outcome, ErrorSummary]:
    query = select(UnitOutcome.outcome, func.count()).where(UnitOutcome.job_number == job.number)
    found = dict.fromkeys(Outcome, ErrorSummary())
    for outcome, count in tx.execute(query.group_by(UnitOutcome.outcome)).all():
        found[outcome] = ErrorSummary(count=count, cause=_commonest_cause(tx, job, outcome))
    return found


def list_failures(tx: Transaction, job: Job, *, after: str, limit: int) -> Sequence[UnitOutcome]:
    query = select(UnitOutcome).where(
        UnitOutcome.job_number == job.number,
        UnitOutcome.outcome.in_(FAILURES),
        UnitOutcome.unit > after,
    )
    return tx.scalars(query.order_by(UnitOutcome.unit).limit(limit)).all()


def _row(job: Job, unit: WorkUnit, *, settled: bool) -> dict[str, object]:
    facts = unit.model_dump(include={"url", "outcome", "cause"})
    return {"job_number": job.number, "unit": unit.id, "settled": settled, **facts}


def _commonest_cause(tx: Transaction, job: Job, outcome: Outcome) -> str:
    if outcome in (Outcome.USABLE, Outcome.UNCOUNTED):
        return ""
    query = select(UnitOutcome.cause, UnitOutcome.url).where(
        UnitOutcome.job_number == job.number, UnitOutcome.outcome == outcome
    )
    sample = query.order_by(UnitOutcome.unit).limit(CAUSES_SAMPLED).subquery()
    causes = select(sample.c.cause, func.min(sample.c.url)).group_by(sample.c.cause)
    commonest = causes.order_by(func.count().desc()).limit(1)
    cause, url = tx.execute(commonest).one()
    return f"{cause} at {url}" if url else cause
