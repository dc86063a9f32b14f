"""The buttons of a schedule's page."""

from datetime import UTC, datetime, timedelta

from crawlplatform.protocol import Role
from scheduler.dashboard.actions import Action, Click, Done
from scheduler.dashboard.formats import pluralize
from scheduler.services import replays, schedules

REPLAY_PERIOD = timedelta(days=7)


@Action("/schedules/{name}/run", "Run now", Role.SUBMIT)
def run_schedule(click: Click) -> Done:
    return Done("The job is queued.", f"/jobs/{schedules.run_now(click.db, click.name).id}")


@Action("/schedules/{name}/pause", "Pause", Role.ADMIN)
def pause_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=True)
    return Done("The schedule is paused.")


@Action("/schedules/{name}/resume", "Resume", Role.ADMIN)
def resume_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=False)
    return Done("The schedule is resumed.")


@Action(
    "/schedules/{name}/replay",
    "Replay failed windows",
    Role.SUBMIT,
    f"Each window of the past {REPLAY_PERIOD.days} days that has no good job is rebuilt from its "
    "archived pages, with the active release.",
    is_rate_limited=True,
)
def replay_schedule(click: Click) -> Done:
    since = datetime.now(UTC) - REPLAY_PERIOD
    replay = replays.replay_schedule(click.db, click.caller.role, click.name, since, failed=True)
    message = f"Replaying {pluralize(len(replay.results), 'window')}."
    if replay.skipped:
        message += f" {pluralize(len(replay.skipped), 'window')} had no archive."
    return Done(message)


@Action(
    "/schedules/{name}/remove",
    "Remove schedule",
    Role.ADMIN,
    "The schedule never runs again. Its jobs, items and windows are kept.",
)
def remove_schedule(click: Click) -> Done:
    schedules.remove(click.db, click.name)
    return Done("The schedule is removed.", "/schedules")
