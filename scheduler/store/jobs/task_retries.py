"""Jobs that retry the unfinished tasks of a job that has ended.

The first job keeps its own items and verdict. Its window's data is its items together with those
of its retries, which ``series.parts`` lists. Once a replay has become the window's data, it
takes the place of the first job.
"""

from collections.abc import Collection, Sequence

from crawlplatform.protocol import Report
from scheduler.policy import checks
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import ACTIVE, Completeness, State
from scheduler.policy.task_counts import TaskCounts
from scheduler.policy.verdict import judge_tasks
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, windows
from scheduler.store.results import data_checks, series
from scheduler.store.tables import Job
from scheduler.store.tasks import tasks

# These checks are about a whole list, and are applied to the first job and its retries together.
NO_CHECKS_OF_SIZE = {"min_items": 0, "max_errors": None}
NOT_LINKED = "Its items are not added to those of job {}, since a scheduler of 0.1.0 is running."


def first_job(tx: Transaction, job: Job) -> Job:
    """Return the job that a retry of this job's tasks would add to."""
    own = jobs.get(tx, job.tasks_of) if job.tasks_of else job
    best = series.best_of_window(tx, own) if own.has_unfinished_tasks else None
    return best if best and best.replay_of == (own.replay_of or own.id) else own


def latest(tx: Transaction, first: Job) -> Job:
    """Return the active retry or, if there is none, the job that has the unfinished tasks."""
    active = tx.find(Job, Job.series == series.for_task_retries(first), Job.state.in_(ACTIVE))
    return active or series.parts(tx, first)[-1]


def submit(tx: Transaction, first: Job, spec: JobSpec, task_list: str) -> Job:
    own = {"tasks": task_list, "checks": spec.checks.model_copy(update=NO_CHECKS_OF_SIZE)}
    retry = jobs.submit(tx, spec.model_copy(update=own))
    retry.awaits_selection = False  # under revisit too, it takes all of its tasks
    if not replicas.all_have(tx, "0.2.0"):  # its feed would give the retry as the whole window
        retry.warnings = [*(retry.warnings or ()), NOT_LINKED.format(first.id)]
        return retry
    retry.series, retry.is_rerun = series.for_task_retries(first), True
    retry.planned_at, retry.as_of = first.planned_at, first.as_of
    return retry


def merge(tx: Transaction, retry: Job, first: Job, report: Report) -> None:
    """Add an ended retry's items to the window's data. ``report`` is about the first job."""
    if not (retry.task_counts and retry.task_counts.succeeded):
        return
    if checks.missing_fields(retry.spec, retry.fill_rates):
        retry.window_data = Completeness.NONE
        retry.message += f" Its items lack fields, so they are not added to job {first.id}'s."
        return
    if retry.fill_rates.rules and _has_bad_values(series.parts(tx, first), retry):
        retry.window_data = Completeness.NONE
        retry.message += f" Its items have bad values, so they are not added to job {first.id}'s."
        return
    parts = series.parts(tx, first)
    counts = TaskCounts.after_retries([each.task_counts for each in parts if each.task_counts])
    if first.has_all_items and not first.left_out:
        first.window_data = _judge_together(tx, parts, counts, report)
        if first.data != Completeness.NONE:
            windows.publish(tx, first)
    original = tx.find(Job, Job.id == first.replay_of) if first.replay_of else first
    tasks.update_alert(tx, original or first, counts.failed)


def recovered_by(tx: Transaction, job: Job, keys: Collection[str]) -> dict[str, str]:
    """For those of a job's unfinished tasks that have succeeded since, the id of the later job."""
    if not keys:
        return {}
    parts = series.parts(tx, job) + series.parts(tx, first_job(tx, job))
    later = (each for each in reversed(parts) if each.number > job.number)
    return {key: each.id for each in later for key in tasks.succeeded_among(tx, each, keys)}


def _has_bad_values(parts: Sequence[Job], retry: Job) -> bool:
    """``max_wrong`` is a share of all the items, since a retry may have only one."""
    together = sum((each.fill_rates for each in parts[1:]), parts[0].fill_rates)
    return all(checks.bad_values(retry.spec, each) for each in (retry.fill_rates, together))


def _judge_together(
    tx: Transaction, parts: Sequence[Job], counts: TaskCounts, report: Report
) -> Completeness | None:
    """Return None if they fail a check, so that the first job's own verdict stands."""
    # The retries have had the tasks that the first job left undone by closing early.
    facts = {"close_reason": "finished", "budget": "", "items": sum(j.items for j in parts)}
    verdict = judge_tasks(parts[0].spec.checks, counts, report.model_copy(update=facts), "", "")
    if verdict.state != State.SUCCEEDED or not data_checks.pass_together(tx, parts):
        return None
    is_complete = verdict.complete and not counts.cancelled
    return Completeness.COMPLETE if is_complete else Completeness.PARTIAL
