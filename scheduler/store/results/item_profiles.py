"""Keeps a job's ``fill_rates`` in step with its items, in the transaction that changes them."""

import time
from collections.abc import Sequence

from scheduler.policy.fields import Fields
from scheduler.store.results.series import SCHEDULE_PREFIX
from scheduler.store.tables import Job


def count(job: Job, items: Sequence[Fields], *, sign: int = 1) -> None:
    """Add items, or subtract them if ``sign`` is -1."""
    is_scheduled = job.series.startswith(SCHEDULE_PREFIX) or job.tasks_of is not None
    job.fill_rates = job.fill_rates.with_items(
        items,
        job.spec,
        summarize=is_scheduled and job.spec.checks.compare,
        clock=time.thread_time,
        sign=sign,
    )
