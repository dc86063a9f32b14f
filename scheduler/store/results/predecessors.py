"""Finds the earlier jobs whose items a job's items are compared with.

An earlier job that is not complete may lack a key by accident, so the search continues back to the
last complete job. Otherwise that key would look new, and its removal would never be reported.
For jobs with tasks, ``task_history`` applies that rule to each task.
"""

from collections.abc import Sequence

from crawlplatform.errors import ConflictError
from scheduler.policy.states import Completeness
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.tables import Job

MAX_JOBS_BACK = 20
MAX_JOBS_BACK_BY_TASK = 250


def for_comparison(tx: Transaction, job: Job) -> list[Job]:
    """The jobs to compare with, newest first, back to the last change of the spec's ``key``.

    What was fetched for an earlier window after this job had run is left out, since it is newer.
    """
    require_key(job)
    if job.state.active:
        raise ConflictError(f"job {job.id} is still {job.state}; ask when it has ended")
    if job.tasks_of:
        raise ConflictError(f"job {job.id} has only some tasks; see the changes of {job.tasks_of}")
    found = look_back(tx, job)
    if gone := [each for each in (job, *found) if not each.has_all_items]:
        raise ConflictError(
            f"the items of job {gone[0].id} have expired, so they cannot be compared"
        )
    return found


def look_back(tx: Transaction, job: Job) -> list[Job]:
    """Return the earlier jobs that may have an item which was still current, newest first."""
    source = tx.find(Job, Job.id == job.replay_of) if job.replay_of else job
    moment = job.fetched_at or (source and source.started_at) or job.as_of
    windows = series.known_before(tx, job, moment, 1)
    if windows and (windows[0].is_sample or not windows[0].crawl_complete):
        limit = MAX_JOBS_BACK_BY_TASK if windows[0].task_scope else MAX_JOBS_BACK
        windows = series.known_before(tx, job, moment, limit)
    retries = series.task_retries(tx, windows)
    found: list[Job] = []
    for each in windows:
        parts = [each, *filter(series.has_added_items, retries[each.id])]
        is_comparable = each.spec.key_fields == job.spec.key_fields
        if not is_comparable or (found and not all(part.has_all_items for part in parts)):
            break
        known = [part for part in parts if (part.fetched_at or part.as_of) < moment or part is each]
        found += known
        is_complete = each.crawl_complete or (each.data == Completeness.COMPLETE and known == parts)
        if is_complete and not each.is_sample:
            break
    return found


def is_by_task(job: Job, earlier: Sequence[Job]) -> bool:
    """Whether the job and its predecessor have recorded which task each item is from."""
    return bool(job.task_scope and earlier and earlier[0].task_scope)


def require_key(job: Job) -> None:
    if not job.spec.key:
        raise ConflictError(f'job {job.id} has no key; add one to its spec, such as key = "sku"')
