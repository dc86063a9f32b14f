"""The buttons of a job's page."""

from crawlplatform.protocol import Role
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.forms import validate
from scheduler.policy.units import show_count
from scheduler.services import jobs, repairs, replays, tasks
from scheduler.services.reruns import WhichSpec


def offer_specs(verb: str, changes: list[str], *notes: str) -> Preview:
    """Offer the schedule's present spec, if that has changed since the job ran."""
    if not changes:
        return Preview(notes=notes, choices={WhichSpec.ORIGINAL: verb})
    return Preview(
        notes=[f"The schedule has changed since: {'; '.join(changes)}.", *notes],
        choices={
            WhichSpec.PRESENT: f"{verb} with the present spec",
            WhichSpec.ORIGINAL: f"{verb} with the old spec",
        },
    )


def chosen_spec(click: Click) -> WhichSpec:
    return validate(WhichSpec, click.choice or WhichSpec.ORIGINAL)


@Action(
    "/jobs/{name}/cancel",
    "Cancel job",
    Role.SUBMIT,
    "The job stops permanently. The items that it has stored are kept.",
)
def cancel_job(click: Click) -> Done:
    jobs.cancel(click.db, click.caller, click.name)
    return Done("You cancelled the job.")


def _preview_retry(click: Click) -> Preview:
    effects = jobs.effects_of_retry(click.db, click.name)
    owner = "this job" if effects.window_kept_by == click.name else f"job {effects.window_kept_by}"
    kept = (
        f"Its window has the complete data of {owner}, and keeps that. The retry crawls the site "
        "as it is now, and its items stay out of the schedule's data."
    )
    return offer_specs("Retry", effects.changes, *([kept] if effects.window_kept_by else []))


@Action("/jobs/{name}/retry", "Retry", Role.SUBMIT, is_rate_limited=True, preview=_preview_retry)
def retry_job(click: Click) -> Done:
    job = jobs.retry(click.db, click.caller.role, click.name, chosen_spec(click))
    return Done("This is the retry.", f"/jobs/{job.id}")


def _preview_replay(click: Click) -> Preview:
    return offer_specs("Replay", replays.changes_for_replay(click.db, [click.name]))


@Action("/jobs/{name}/replay", "Replay", Role.SUBMIT, is_rate_limited=True, preview=_preview_replay)
def replay_job(click: Click) -> Done:
    job = replays.replay_job(click.db, click.caller.role, click.name, chosen_spec(click))
    return Done("This is the replay.", f"/jobs/{job.id}")


@Action(
    "/jobs/{name}/accept",
    "Accept as normal",
    Role.SUBMIT,
    "This job and the unusual jobs that are like it count as succeeded, and later jobs are "
    "compared with it. This cannot be undone.",
)
def accept_job(click: Click) -> Done:
    return Done(f"You accepted {show_count(len(jobs.accept(click.db, click.name)), 'job')}.")


def _preview_task_retry(click: Click) -> Preview:
    return offer_specs("Retry", tasks.changes_for_retry(click.db, click.name))


@Action(
    "/jobs/{name}/tasks/retry",
    "Retry failed tasks",
    Role.SUBMIT,
    is_rate_limited=True,
    preview=_preview_task_retry,
)
def retry_tasks(click: Click) -> Done:
    job = tasks.retry_failed(click.db, click.caller.role, click.name, chosen_spec(click))
    message = "You queued the failed tasks again." if job.id == click.name else "This is the retry."
    return Done(message, f"/jobs/{job.id}")


@Action("/jobs/{name}/repair", "Find a repair", Role.SUBMIT, is_rate_limited=True)
def start_repair(click: Click) -> Done:
    repairs.start(click.db, click.caller.role, click.name)
    return Done("You started a repair.")


@Action("/jobs/{name}/repair/apply", "Apply and refill", Role.ADMIN)
def apply_repair(click: Click) -> Done:
    repair = repairs.apply(click.db, click.caller, click.name)
    return Done("You applied the repair.", f"/schedules/{repair.schedule}")


@Action(
    "/jobs/{name}/repair/undo",
    "Undo repair",
    Role.ADMIN,
    "The schedule goes back to its release's own selectors, and no repair is applied unasked until "
    "the next deploy. The items that were scraped meanwhile stay.",
)
def undo_repair(click: Click) -> Done:
    repair = repairs.undo(click.db, click.name)
    return Done("You undid the repair.", f"/schedules/{repair.schedule}")
