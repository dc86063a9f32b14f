"""The buttons of a job's page."""

from crawlplatform.protocol import Role
from scheduler.dashboard.actions import Action, Click, Done
from scheduler.dashboard.formats import pluralize
from scheduler.services import jobs, replays, tasks


@Action(
    "/jobs/{name}/cancel",
    "Cancel job",
    Role.SUBMIT,
    "The job stops permanently. The items that it has stored are kept.",
)
def cancel_job(click: Click) -> Done:
    jobs.cancel(click.db, click.caller, click.name)
    return Done("The job has been told to stop.")


@Action("/jobs/{name}/retry", "Retry", Role.SUBMIT, is_rate_limited=True)
def retry_job(click: Click) -> Done:
    job = jobs.retry(click.db, click.caller.role, click.name)
    return Done("This is the retry.", f"/jobs/{job.id}")


@Action("/jobs/{name}/replay", "Replay", Role.SUBMIT, is_rate_limited=True)
def replay_job(click: Click) -> Done:
    job = replays.replay_job(click.db, click.caller.role, click.name)
    return Done("This is the replay.", f"/jobs/{job.id}")


@Action(
    "/jobs/{name}/accept",
    "Accept as normal",
    Role.SUBMIT,
    "This job and the unusual jobs that are like it count as succeeded, and later jobs are "
    "compared with it. This cannot be undone.",
)
def accept_job(click: Click) -> Done:
    return Done(f"Accepted {pluralize(len(jobs.accept(click.db, click.name)), 'job')}.")


@Action("/jobs/{name}/tasks/retry", "Retry failed tasks", Role.SUBMIT, is_rate_limited=True)
def retry_tasks(click: Click) -> Done:
    job = tasks.retry_failed(click.db, click.caller.role, click.name)
    return Done("The tasks are queued.", f"/jobs/{job.id}")
