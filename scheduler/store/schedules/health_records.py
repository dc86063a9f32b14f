"""Updates each schedule's health record, and opens and closes the schedule's alerts."""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import delete, exists, select

from scheduler.policy import schedule_health
from scheduler.policy.alerts import SCHEDULE_KINDS, AlertKind, Incident
from scheduler.policy.schedule_health import JobResult, ScheduleHealth
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import Reason, State, TickState
from scheduler.store.alerts import alerts
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert, Attempt, Job, Schedule, ScheduleHealthRow

BATCH = 500


def by_schedule(tx: Transaction, names: Collection[str]) -> dict[str, ScheduleHealth]:
    query = select(ScheduleHealthRow.schedule, ScheduleHealthRow.record)
    return dict(tx.execute(query.where(ScheduleHealthRow.schedule.in_(names))).all())


def worst_first(tx: Transaction, limit: int) -> Sequence[tuple[ScheduleSpec, ScheduleHealthRow]]:
    query = select(Schedule.spec, ScheduleHealthRow).where(
        ScheduleHealthRow.schedule == Schedule.name
    )
    order = (ScheduleHealthRow.failures.desc(), Schedule.name)
    return [(*row,) for row in tx.execute(query.order_by(*order).limit(limit))]


def record_spec(tx: Transaction, name: str, spec: ScheduleSpec) -> None:
    row = _lock(tx, name) or ScheduleHealthRow(schedule=name, record=ScheduleHealth())
    _save(tx, row, row.record.watching(tx.now, paused=bool(spec.paused)), spec)
    if spec.paused:
        alerts.dismiss(tx, SCHEDULE_KINDS, name, f"{name} has been paused")


def remove(tx: Transaction, name: str) -> None:
    tx.execute(delete(ScheduleHealthRow).where(ScheduleHealthRow.schedule == name))
    alerts.dismiss(tx, SCHEDULE_KINDS, name, f"{name} has been removed")


def record_job(tx: Transaction, job: Job, name: str, *, from_cache: bool) -> None:
    """Replays, retries and cancelled jobs are ignored: they say nothing of how it runs now."""
    if job.replay_of or job.is_rerun or job.state == State.CANCELLED:
        return
    row, spec = _lock(tx, name), _spec(tx, name)
    if row is None or spec is None:
        return
    if job.reason == Reason.ACCEPTED and not (row.record.last and row.record.last.job == job.id):
        return
    _save(tx, row, record := row.record.after(_result(tx, job), from_cache=from_cache), spec)
    if job.state == State.SUCCEEDED:
        recovered = [
            AlertKind.FAILING,
            *([AlertKind.GAPS] if record.has_recovered_from_gaps(tx.now) else []),
        ]
        alerts.close(tx, recovered, name)
    elif not spec.paused and (
        incident := schedule_health.failing_incident(name, record, spec.alert_after)
    ):
        alerts.report(tx, incident)


def record_gaps(
    tx: Transaction, schedule: Schedule, state: TickState, count: int, why: str
) -> None:
    if row := _lock(tx, schedule.name):
        _save(tx, row, row.record.after_gaps(state, count, tx.now), schedule.spec)
        if schedule.spec.alert_gaps:
            tally = Counter(alerts.tally_of(tx, AlertKind.GAPS, schedule.name))
            tally[state] += count
            alerts.report(tx, schedule_health.gaps_incident(schedule.name, tally, why), tally=tally)


def report_unrunnable(tx: Transaction, name: str, why: str) -> None:
    """Open an alert, which the schedule's next success closes."""
    alerts.report(
        tx, Incident(AlertKind.FAILING, name, f"{name} cannot run", why, f"/schedules/{name}")
    )


def newly_stale(tx: Transaction) -> Sequence[str]:
    known = (
        alerts.IS_OPEN,
        Alert.kind == AlertKind.STALE,
        Alert.subject == ScheduleHealthRow.schedule,
    )
    query = select(ScheduleHealthRow.schedule).where(
        ScheduleHealthRow.stale_at <= tx.now, ~exists().where(*known)
    )
    return tx.scalars(query.limit(BATCH)).all()


def report_stale(tx: Transaction, name: str) -> None:
    row, spec = _lock(tx, name), _spec(tx, name)
    if row and row.stale_at and row.stale_at <= tx.now and spec:
        alerts.report(tx, schedule_health.stale_incident(name, row.record, spec.fresh_within))


def _lock(tx: Transaction, name: str) -> ScheduleHealthRow | None:
    return tx.lock(ScheduleHealthRow, ScheduleHealthRow.schedule == name)


def _spec(tx: Transaction, name: str) -> ScheduleSpec | None:
    return tx.scalar(select(Schedule.spec).where(Schedule.name == name))


def _save(
    tx: Transaction, row: ScheduleHealthRow, record: ScheduleHealth, spec: ScheduleSpec
) -> None:
    was_stale = row.stale_at is not None and row.stale_at <= tx.now
    recovery = f"{row.schedule} has fresh data again" if row.record.cached_since else None
    row.record, row.failures = record, record.failures
    row.stale_at = record.stale_at(spec.freshness)
    tx.add(row)
    if was_stale and not spec.paused and (row.stale_at is None or row.stale_at > tx.now):
        alerts.close(tx, [AlertKind.STALE], row.schedule, recovery)


def _result(tx: Transaction, job: Job) -> JobResult:
    assert job.reason is not None
    assert job.finished_at is not None
    query = select(Attempt.exit_info).where(Attempt.job_number == job.number)
    exits = list(filter(None, tx.scalars(query)))
    return JobResult(
        job=job.id,
        good=job.state == State.SUCCEEDED,
        reason=job.reason,
        message=job.message,
        at=job.finished_at,
        seconds=(job.finished_at - (job.started_at or job.finished_at)).total_seconds(),
        items=job.items,
        cpu_seconds=sum(each.cpu_seconds for each in exits),
        peak_memory=max((each.peak_memory for each in exits), default=0),
    )
