"""Changes and current items task by task, failing tasks, and the choice of tasks under revisit."""

import json
import random
from collections import Counter

import pytest
from sqlalchemy import delete

from crawlplatform.protocol import Role
from scheduler.services import jobs, latest, tasks
from scheduler.store.results.changes import ItemChange
from scheduler.store.tables import Job, TaskKey, TaskState
from scheduler.store.tasks import selection, task_states
from tests.support.compaction import compact, count
from tests.support.task_worker import SERVER_ERROR, start_workers, work_through
from tests.support.views import current, view
from tests.support.windows import changes_of

pytestmark = [pytest.mark.usefixtures("driven_clock"), pytest.mark.long]


@pytest.fixture(autouse=True)
def _with_site(driver):
    driver.deploy("2", spiders=("shop", "site"))


HALF = {"share": 0.5}
NO_DATA_FOR_TWO = "There is no data yet for 2 tasks, which later jobs visit."
LENIENT = {"checks": {"compare": False, "min_items": 0}}


def work(driver, pages, failing=(), partial=(), **facts):
    """``pages`` has each task's items, as a text by URL. Return the job and the tasks visited."""
    for job in driver.do(selection.waiting):
        selection.select_tasks(driver.db, driver.write, job)
    visited = set()

    def result_for(key):
        visited.add(key)
        if key in failing:
            return SERVER_ERROR
        lines = [json.dumps({"url": url, "text": text}) for url, text in pages[key].items()]
        if key in partial:
            return {"items": lines[1:], "pages": len(lines), "cause": "it lost 1 of its pages"}
        return {"items": lines, "pages": len(lines), **facts}

    return work_through(driver, result_for), visited


def window(driver, pages, *arguments, **options):
    driver.pass_time(seconds=3601 - driver.now.timestamp() % 3600)
    driver.cron()
    return work(driver, pages, *arguments, **options)


def latest_items(driver):
    batches = latest.iter_batches(driver.db, latest.find_sources(driver.db, "s"))
    found = (json.loads(line) for _, _, lines in batches for line in lines)
    return sorted((item["url"], item["text"]) for item in found)


def sites(names, pages=2):
    return {name: {f"{name}/{number}": 0 for number in range(pages)} for name in names}


@pytest.mark.parametrize("revisit", [None, {"share": 0.5}])
def test_changes_and_current_items_are_those_of_a_model_that_keeps_each_task_apart(driver, revisit):
    chance, web, known = random.Random(3), sites("abcdef", 3), {name: {} for name in "abcdef"}
    for run in range(10):
        listed = sorted(set(web) - ({"f"} if 4 <= run < 8 else set()))
        driver.schedule(tasks=listed, key="url", revisit=revisit, **LENIENT)
        for name, pages in web.items():
            pages.pop(f"{name}/{chance.randrange(4)}", None)
            pages[f"{name}/{chance.randrange(4)}"] = chance.randrange(2)
        failing, *partial = chance.sample(listed, 2)
        job, visited = window(driver, web, [failing], partial)
        if run % 3 == 2 and failing in visited:
            tasks.retry_failed(driver.db, Role.ADMIN, job.id)
            work(driver, web)
            job, failing = driver.job(job.id), None
        before = {url: text for pages in known.values() for url, text in pages.items()}
        for name in visited - {failing}:
            known[name] = (
                known[name] | dict([*web[name].items()][1:]) if name in partial else dict(web[name])
            )
        known |= {name: {} for name in set(web) - set(listed)}
        now = {url: text for pages in known.values() for url, text in pages.items()}
        kinds = {
            url: "gone" if url not in now else "changed" if url in before else "new"
            for url in before | now
        }
        expected = sorted((kinds[url], url) for url in kinds if before.get(url) != now.get(url))

        job = compact(driver, job) if run % 2 else job

        assert sorted(change[:2] for change in changes_of(driver, job)) == expected, run
        assert latest_items(driver) == sorted(now.items()), run
        assert view(driver, "crawl_latest") == current(driver), run


def test_a_task_that_fails_for_long_keeps_its_items_and_is_listed_since_its_first_failure(driver):
    driver.schedule(tasks=list("abc"), key="url", **LENIENT)
    window(driver, web := sites("abc"))
    found = [window(driver, web, failing="a")[0] for _ in range(22)]

    [failing] = tasks.list_failing(driver.db, "s", 10).results
    assert (failing.key, failing.since, failing.job) == ("a", found[0].as_of, found[-1].id)
    assert sorted(key for _, key, _ in changes_of(driver, found[-1], ItemChange.MISSING)) == [
        *web["a"]
    ]
    assert len(latest_items(driver)) == 6
    assert changes_of(driver, window(driver, web)[0]) == []
    assert tasks.list_failing(driver.db, "s", 10).total == 0


def test_a_task_that_has_left_the_list_is_not_listed_and_expires(driver):
    driver.schedule(tasks=list("abc"), key="url")
    window(driver, sites("abc"), failing="a")
    driver.schedule(tasks=list("bc"), key="url")
    assert tasks.list_failing(driver.db, "s", 10).total == 0

    while driver.do(task_states.expire_states, driver.now):
        pass

    assert count(driver, TaskState) == count(driver, TaskKey) == 0


@pytest.mark.parametrize(("spider", "failed"), [("site", 3), ("shop", 0)])
def test_a_404_fails_a_site_and_answers_any_other_task(driver, spider, failed):
    driver.schedule(spider=spider, tasks=list("abc"), **LENIENT)

    assert window(driver, sites("abc", 0), not_found=True)[0].task_counts.failed == failed


def test_a_site_that_collapses_fails_until_it_has_been_small_for_a_week(driver):
    driver.schedule(spider="site", tasks=list("abc"), key="url")
    window(driver, web := sites("abc", 10))
    web |= sites("a", 4) | sites("b", 5)

    collapsed, _ = window(driver, web)
    driver.pass_time(days=7)
    accepted, _ = window(driver, web)

    assert [job.task_counts.failed for job in (collapsed, accepted)] == [1, 0]
    gone = [
        Counter(key[0] for _, key, _ in changes_of(driver, job)) for job in (collapsed, accepted)
    ]
    assert gone == [{"b": 5}, {"a": 6}]


def test_revisit_takes_new_tasks_first_then_those_that_change_and_none_waits_too_long(driver):
    web, visits = sites("abcdefghij", 1), []
    driver.schedule(tasks=list(web), revisit={"share": 0.2, "max_age": "12h"}, **LENIENT)
    for run in range(30):
        web["c"]["c/0"] = run // 4
        visits.append(window(driver, web)[1])

    assert set().union(*visits[:5]) == set(web)
    assert Counter(key for each in visits for key in each).most_common(1)[0][0] == "c"
    assert all(set().union(*visits[start : start + 12]) == set(web) for start in range(19))
    assert [url for url, _ in latest_items(driver)] == [f"{name}/0" for name in web]


def test_a_priority_goes_first_and_a_bad_one_gives_a_warning(driver):
    listed = [{"key": "a", "Priority": "high"}, "b", {"key": "c", "Priority": "2,5"}]
    driver.schedule(tasks=listed, revisit={"share": 0.3})

    job, visited = window(driver, sites("abc"))

    assert visited == {"c"}
    assert job.warnings == [
        "The priority of a is not a number from 0 up, so 1 is used.",
        NO_DATA_FOR_TWO,
    ]


def test_the_tasks_of_a_job_that_failed_are_visited_again(driver):
    driver.schedule(tasks=list("abcd"), revisit={"share": 0.5})

    job, visited = window(driver, sites("abcd", 0))

    assert job.state == "failed"
    assert [window(driver, sites("abcd"))[1] for _ in range(2)] == [set("abcd") - visited, visited]


def tasks_with_items(driver):
    return "".join(sorted({url[0] for url, _ in latest_items(driver)}))


def test_a_share_of_small_sites_is_not_unusual_after_one_of_large_sites(driver):
    web = sites("ab", 100) | sites("cd", 3)
    driver.schedule(tasks=list(web), revisit=HALF)

    assert [window(driver, web)[0].state for _ in range(2)] == ["succeeded"] * 2


def test_the_retry_of_a_window_has_that_windows_tasks(driver):
    driver.schedule(tasks=list(web := sites("abcd")), key="url", revisit=HALF)
    window(driver, web)
    job, visited = window(driver, web, partial="c")

    jobs.retry(driver.db, Role.ADMIN, job.id)

    assert work(driver, web)[1] == visited
    assert tasks_with_items(driver) == "abcd"


@pytest.mark.parametrize(("before", "key"), [({}, None), ({"revisit": HALF}, "url")])
def test_tasks_whose_items_a_new_spec_cannot_reach_count_as_new(driver, before, key):
    driver.schedule(tasks=list(web := sites("abcd")), **before)
    window(driver, web)
    window(driver, web)
    driver.schedule(tasks=list(web), key=key, revisit=HALF)

    assert window(driver, web)[0].warnings == [NO_DATA_FOR_TWO]
    assert not window(driver, web)[0].warnings
    assert tasks_with_items(driver) == "abcd"


def test_a_removal_is_repeated_if_another_job_has_taken_its_jobs_place(driver):
    for listed in ("abcd", "abcd", "abc"):
        driver.schedule(tasks=list(listed), key="url", revisit=HALF)
        job, _ = window(driver, sites("abcd"), partial="ab" * (listed == "abc"))
    jobs.retry(driver.db, Role.ADMIN, job.id)
    work(driver, sites("abc"))

    window(driver, sites("abc"))

    assert tasks_with_items(driver) == "abc"


def test_an_item_of_two_tasks_is_gone_once_both_have_been_visited_without_it(driver):
    driver.schedule(tasks=list("ab"), key="url", revisit=HALF)
    for _ in range(2):
        window(driver, {name: pages | {"x": 0} for name, pages in sites("ab").items()})

    found = [changes_of(driver, window(driver, sites("ab"))[0]) for _ in range(3)]

    assert [[change[:2] for change in each] for each in found] == [[], [("gone", "x")], []]


def test_a_site_that_has_failed_since_the_first_release_keeps_its_items(driver):
    driver.schedule(tasks=list(web := sites("abc")), key="url")
    first, _ = window(driver, web)
    driver.overwrite(Job.task_scope, None, id=first.id)
    driver.do(lambda tx: tx.execute(delete(TaskKey)))

    for _ in range(3):
        assert changes_of(driver, window(driver, web, failing="a")[0]) == []
        assert tasks_with_items(driver) == "abc"
    assert changes_of(driver, window(driver, web)[0]) == []


def test_the_week_of_a_collapse_does_not_count_an_outage_before_it(driver):
    driver.schedule(spider="site", tasks=list(web := sites("abc", 10)), key="url")
    window(driver, web)
    window(driver, web, failing="a")
    driver.pass_time(days=7)

    assert [window(driver, web | sites("a", 1))[0].task_counts.failed for _ in range(2)] == [1, 1]


def test_a_job_does_not_start_before_its_tasks_are_chosen(driver):
    driver.submit(tasks=list("abcd"), revisit={"share": 0.5})

    assert start_workers(driver) == []
    assert len(work(driver, sites("abcd"))[1]) == 2
