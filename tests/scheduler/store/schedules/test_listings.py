"""What the dashboard's lists and the paged summaries read."""

from scheduler.policy.states import State, TickState
from scheduler.store.jobs import stats
from scheduler.store.schedules import listings, schedules, ticks
from tests.support.store_driver import START


def names(driver, **query):
    return [each.schedule.name for each in driver.do(listings.list_by_name, limit=9, **query)]


def test_schedules_that_fail_or_are_late_are_listed_apart(driver):
    driver.schedule("failing")
    for name, spec in {"late": {"fresh_within": "1m"}, "a_b": {}, "axb": {}}.items():
        driver.schedule(name, cron="@yearly", **spec)
    driver.pass_time(hours=1)
    driver.cron()
    driver.start().crash()

    assert names(driver, unhealthy=True) == ["failing", "late"]
    assert names(driver, unhealthy=True, after="failing") == ["late"]
    assert names(driver, unhealthy=False, search="A_") == ["a_b"]
    driver.do(schedules.set_paused, "failing", paused=True)
    assert names(driver, unhealthy=True) == ["late"]
    assert "failing" in names(driver, unhealthy=False)


def test_recent_runs_and_the_workload(driver):
    driver.schedule("s")
    driver.schedule("t", cron="@yearly")
    for count in (1, 2, 3):
        driver.pass_time(hours=1)
        driver.cron()
        running = driver.start()
        driver.pass_time(seconds=5)
        running.succeed(count)
    driver.submit()

    runs = driver.do(listings.recent_runs, ["s", "t"], 2)

    assert [(run.state, run.items) for run in runs["s"]] == [(TickState.RUN, 2), (TickState.RUN, 3)]
    assert ((runs["s"][0].finished_at - runs["s"][0].started_at).seconds, runs["t"]) == (5, [])
    assert [items for _, _, items in driver.do(stats.recently_ended, START, 2)] == [3, 2]
    assert driver.do(stats.count_active) == {State.QUEUED: 1, State.RUNNING: 0}
    assert [driver.do(stats.count_ended, most) for most in (2, 9)] == [2, 3]
    ranges = [{"through": "s"}, {"after": "s"}, {"through": "r"}]
    assert [len(driver.do(ticks.count_by_outcome, START, **each)) for each in ranges] == [1, 0, 0]
