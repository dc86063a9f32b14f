"""The buttons of a schedule's page."""

from contextlib import suppress
from dataclasses import replace

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Role
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.job_actions import chosen_spec, offer_specs
from scheduler.policy.units import show_count, show_names
from scheduler.services import jobs, replays, schedules


@Action("/schedules/{name}/run", "Run now", Role.SUBMIT)
def run_schedule(click: Click) -> Done:
    return Done("You submitted this job.", f"/jobs/{schedules.run_now(click.db, click.name).id}")


@Action("/schedules/{name}/pause", "Pause", Role.ADMIN)
def pause_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=True)
    return Done(f"You paused the schedule.{_left_running(click)}")


@Action("/schedules/{name}/resume", "Resume", Role.ADMIN)
def resume_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=False)
    return Done("You resumed the schedule.")


def _preview_replays(click: Click) -> Preview:
    failed = replays.replayable_failures(click.db, click.name)
    changes = replays.changes_for_replay(click.db, [job.id for job in failed])
    subject = f"{show_count(len(failed), 'window')} of {click.name}"
    return replace(offer_specs("Replay failed windows", changes), subject=subject)


@Action(
    "/schedules/{name}/replay",
    "Replay failed windows",
    Role.SUBMIT,
    f"Each window that has no data, but has pages in the archive, is rebuilt from them with the "
    f"active release. That is done for up to {replays.MAX_REPLAYS:,} windows at a time.",
    is_rate_limited=True,
    preview=_preview_replays,
)
def replay_schedule(click: Click) -> Done:
    failed = replays.replayable_failures(click.db, click.name)
    replay = replays.replay_all(click.db, click.caller.role, failed, chosen_spec(click))
    message = f"You submitted the replay of {show_count(len(replay.results), 'window')}."
    if skipped := replay.skipped:
        message += f" {len(skipped):,} could not be replayed: {skipped[0].why}."
    return Done(message)


def _preview_removal(click: Click) -> Preview:
    if not (active := jobs.list_active_of(click.db, click.name)):
        return Preview()
    return Preview(
        notes=[f"Still active: {_name_jobs(active)}. Removing the schedule does not stop that."],
        choices={
            "cancel": f"Remove, and cancel {show_count(len(active), 'job')}",
            "keep": "Remove schedule",
        },
    )


@Action(
    "/schedules/{name}/remove",
    "Remove schedule",
    Role.ADMIN,
    "The schedule starts no more jobs. Its jobs, items and windows are kept.",
    preview=_preview_removal,
)
def remove_schedule(click: Click) -> Done:
    schedules.remove(click.db, click.name)
    if click.choice != "cancel":
        return Done(f"You removed the schedule.{_left_running(click)}", "/schedules")
    for job in jobs.list_active_of(click.db, click.name):
        with suppress(ConflictError):  # it has just ended
            jobs.cancel(click.db, click.caller, job)
    return Done("You removed the schedule, and cancelled its jobs.", "/schedules")


def _left_running(click: Click) -> str:
    active = jobs.list_active_of(click.db, click.name)
    return f" That did not stop {_name_jobs(active)}." if active else ""


def _name_jobs(ids: list[str]) -> str:
    return f"its job {show_names(ids, 1)}"
