"""What the dashboard's lists and the paged summaries read."""

from scheduler.policy.states import State, TickState
from scheduler.store.jobs import jobs, stats
from scheduler.store.schedules import listings, schedules, ticks
from tests.support.world import START


def names(world, **query):
    return [each.schedule.name for each in world.do(listings.list_by_name, limit=9, **query)]


def test_schedules_that_fail_or_are_late_are_listed_apart(world):
    world.schedule("failing")
    for name, spec in {"late": {"fresh_within": "1m"}, "a_b": {}, "axb": {}}.items():
        world.schedule(name, cron="@yearly", **spec)
    world.pass_time(hours=1)
    world.cron()
    world.start().crash()

    assert names(world, unhealthy=True) == ["failing", "late"]
    assert names(world, unhealthy=True, after="failing") == ["late"]
    assert names(world, unhealthy=False, search="A_") == ["a_b"]
    world.do(schedules.set_paused, "failing", paused=True)
    assert names(world, unhealthy=True) == ["late"]
    assert "failing" in names(world, unhealthy=False)


def test_recent_runs_and_the_workload(world):
    world.schedule("s")
    world.schedule("t", cron="@yearly")
    for count in (1, 2, 3):
        world.pass_time(hours=1)
        world.cron()
        running = world.start()
        world.pass_time(seconds=5)
        running.succeed(count)
    world.submit()

    runs = world.do(listings.recent_runs, ["s", "t"], 2)

    assert [(run.state, run.items) for run in runs["s"]] == [(TickState.RUN, 2), (TickState.RUN, 3)]
    assert ((runs["s"][0].finished_at - runs["s"][0].started_at).seconds, runs["t"]) == (5, [])
    assert [items for _, _, items in world.do(stats.recently_ended, START, 2)] == [3, 2]
    assert world.do(stats.count_active) == {State.QUEUED: 1, State.RUNNING: 0}
    assert [world.do(stats.count_ended, most) for most in (2, 9)] == [2, 3]
    assert [world.do(jobs.exists_with, "spider", name) for name in ("shop", "sho")] == [True, False]
    ranges = [{"through": "s"}, {"after": "s"}, {"through": "r"}]
    assert [len(world.do(ticks.count_by_outcome, START, **each)) for each in ranges] == [1, 0, 0]
