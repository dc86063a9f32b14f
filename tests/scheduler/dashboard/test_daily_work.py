"""An operator's day in Chromium, with each claim on a page checked against the API or the site."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.cluster import Cluster
from tests.support.eggs import tiny_egg
from tests.support.receiver import Receiver
from tests.support.sites import Reply, page
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

YEARLY = {"project": "testbed", "cron": "@yearly", "retries": 0}
SECOND_SPIDER = """
class Two(scrapy.Spider):
    name = "two"
"""


@pytest.fixture(scope="module")
def receiver():
    yield (receiver := Receiver())
    receiver.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, receiver):
    env = {"CRAWL_ALERT_URLS": receiver.hook, "CRAWL_ALLOW_NETWORKS": "127.0.0.0/8"}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        yield cluster.with_node_and_projects()


def press(tab, name):
    with tab.expect_navigation():
        tab.get_by_role("button", name=name, exact=True).click()


def job_shown(tab):
    return tab.url.rpartition("/")[2]


def test_the_overview_and_the_doctor_name_what_keeps_jobs_from_running(cluster, api, tab):
    expect(tab.locator("#no-problems")).to_be_visible()
    job = api.submit("counting", labels=["gpu"])
    api.call("POST", "/api/nodes/a/drain")
    api.call("POST", "/api/domains/*/pause")

    tab.reload()
    doctor = cluster.crawlctl("doctor").stdout
    for problem in (
        "No node can take 1 queued job",
        "No node takes jobs",
        "Every domain is paused",
    ):
        expect(tab.locator("#problems")).to_contain_text(problem)
        assert problem in doctor

    for path in (f"jobs/{job}/cancel", "nodes/a/resume", "domains/*/resume"):
        api.call("POST", f"/api/{path}")
    expect(tab.locator("#no-problems")).to_be_visible()


def test_a_spider_is_run_once_with_a_file_and_its_failed_task_is_recovered(cluster, api, site, tab):
    site.pages |= {"/a": page("a"), "/b": page("b"), "/c": Reply(status=400)}
    rows = "".join(f"{site.url}/{name};Köln\r\n" for name in ("a", "b", "c", "gone", "a"))
    file = {
        "name": "list.csv",
        "mimeType": "text/csv",
        "buffer": f"URL;Town\r\n{rows}".encode("utf-16"),
    }
    tab.goto("/jobs")
    tab.get_by_role("link", name="Run a spider").click()
    tab.get_by_label("Project").first.fill("testbed")
    tab.get_by_label("Spider").fill("early_ite")
    tab.get_by_label("Task file").set_input_files(file)
    tab.get_by_label("Workers").fill("2")
    press(tab, "Run")
    expect(tab.get_by_role("alert")).to_contain_text("did you mean 'early_item'")
    expect(tab.get_by_label("Task file")).to_have_attribute("required", "")

    tab.get_by_label("Spider").fill("early_item")
    tab.get_by_label("Task file").set_input_files(file)
    press(tab, "Run")
    first = api.wait(job_shown(tab))
    expect(tab.locator("#flash")).to_contain_text("The file had 4 tasks, without 1 duplicate.")
    expect(tab.locator("#task-counts")).to_contain_text("1 failed, 1 not found")
    assert first["spec"]["workers"] == 2
    assert f"{site.url}/c" in cluster.crawlctl("jobs", "failures", first["id"]).stdout

    site.pages["/c"] = page("c")
    press(tab, "Retry failed tasks")
    second = api.wait(job_shown(tab))
    tab.get_by_role("link", name=first["id"]).click()

    expect(tab.locator("#results tbody")).to_contain_text("recovered")
    expect(tab.get_by_role("link", name="a retry")).to_have_attribute(
        "href", f"/jobs/{second['id']}"
    )
    expect(tab.get_by_role("button", name="Retry failed tasks")).to_have_count(0)
    whole = cluster.crawlctl("export", first["id"], "--recovered")
    assert (len(whole.stdout.splitlines()), whole.stderr) == (3, "")


def test_a_failed_window_is_refilled_with_the_fixed_arguments(cluster, api, site, receiver, tab):
    site.pages["/right"] = page("right")
    spec = {"project": "testbed", "spider": "follow", "retries": 0, "alert_after": 1, "every": "2s"}
    api.call("PUT", "/api/schedules/fixed", spec | {"args": {"url": f"{site.url}/wrong"}})
    receiver.wait("open", kind="failing", subject="fixed")
    fixed = spec | {"args": {"url": f"{site.url}/right"}, "paused": True}
    api.call("PUT", "/api/schedules/fixed", fixed)
    assert (
        receiver.wait("closed", kind="failing", subject="fixed")["title"] == "fixed has been paused"
    )
    failed = api.all("/api/jobs", schedule="fixed", state="failed")[-1]

    tab.goto(f"/jobs/{failed['id']}")
    press(tab, "Retry")
    expect(tab.locator("main")).to_contain_text(f"/wrong, and is now {site.url}/right")
    press(tab, "Retry with the present spec")

    expect(tab.locator("#facts")).to_contain_text("after its planned time")
    expect(tab.locator("#flash")).not_to_contain_text("queued")
    [row] = api.lines("/api/schedules/fixed/export")
    assert (row["title"], row["_as_of"]) == ("right", failed["as_of"])
    assert row["_fetched_at"] == api.job(job_shown(tab))["started_at"]
    tab.goto("/schedules/fixed?outcome=complete")
    expect(tab.locator("#windows tbody")).to_contain_text("Its data was fetched later")
    assert "recovered" not in receiver.states(subject="fixed")
    again = cluster.crawlctl("retry", failed["id"], "--wait")
    assert "Its spec is older than the schedule's: args.url was" in again.stderr


@pytest.mark.parametrize(
    ("button", "state"),
    [("Remove schedule", "queued"), ("Remove, and cancel 1 job", "cancelled")],
)
def test_removing_a_schedule_says_what_becomes_of_its_job(api, tab, button, state):
    api.call("PUT", "/api/schedules/old", YEARLY | {"spider": "counting", "labels": ["nowhere"]})
    job = api.call("POST", "/api/schedules/old/run")["id"]

    tab.goto("/schedules/old/remove")
    expect(tab.locator("main")).to_contain_text(f"Still active: its job {job}")
    press(tab, button)

    assert api.job(job)["state"] == state
    if state == "queued":
        expect(tab.locator("#flash")).to_contain_text(f"did not stop its job {job}")
        api.call("POST", f"/api/jobs/{job}/cancel")


def test_a_rollback_warns_in_the_dashboard_and_at_the_command_line(cluster, api, tab):
    api.deploy("tiny", tiny_egg(), "1")
    api.deploy("tiny", tiny_egg(preamble=SECOND_SPIDER), "2")
    api.call("PUT", "/api/schedules/two", YEARLY | {"project": "tiny", "spider": "two"})
    job = api.submit("one", project="tiny", labels=["nowhere"])

    tab.goto("/releases?project=tiny")
    tab.get_by_role("link", name="Roll back").click()

    for warning in ("1 queued job will not use version 1", "Version 1 of tiny has no spider two"):
        expect(tab.locator("main")).to_contain_text(warning)
        assert warning in cluster.crawlctl("rollback", "tiny", "--to", "1").stderr
    assert "has no spider two" in api.deploy("tiny", tiny_egg(), "3")["warnings"][0]
    api.call("POST", f"/api/jobs/{job}/cancel")
    tab.goto("/")
    expect(tab.locator("#problems")).to_contain_text("the schedule two cannot run")
    api.call("DELETE", "/api/schedules/two")


def test_a_replay_has_the_pages_of_recovered_tasks_too(api, site):
    site.pages |= {"/a": page("a"), "/b": Reply(status=400)}
    first = api.finish("early_item", tasks=[f"{site.url}/a", f"{site.url}/b"], archive=True)
    site.pages["/b"] = page("b")
    api.wait(api.call("POST", f"/api/jobs/{first['id']}/tasks/retry")["id"])

    replay = api.replay(first["id"])

    assert (first["items"], replay["items"], replay["complete"]) == (1, 2, True)


def test_resuming_a_dead_node_does_not_say_that_it_takes_jobs(cluster, api, tab):
    node = cluster.add_node("spare")
    api.call("POST", "/api/nodes/spare/drain")
    node.kill()
    until(lambda: not api.node("spare")["alive"])

    tab.goto("/nodes")
    press(tab, "Resume spare")

    expect(tab.locator("#flash")).to_contain_text("takes no jobs for as long as it is dead")
    api.call("DELETE", "/api/nodes/spare")


def test_an_empty_save_gives_a_subdomain_no_limit_and_a_real_one_warns(api, tab):
    tab.goto("/domains/www.example.com")

    press(tab, "Save")
    expect(tab.locator("#flash")).to_contain_text("shares the limit of example.com")
    assert api.get("/api/domains/www.example.com")["name"] == "example.com"

    tab.get_by_label("Rate").fill("1/s")
    press(tab, "Save")
    expect(tab.locator("#apart")).to_contain_text("The site may get both limits")


def test_next_times_are_in_the_schedules_zone_and_in_the_readers(cluster, api, new_tab):
    timing = {"cron": "0 9 * * 1", "timezone": "Asia/Kolkata"}
    api.call("PUT", "/api/schedules/mondays", YEARLY | {"spider": "counting"} | timing)
    tab = new_tab(cluster.urls[0], cluster.token, timezone_id="Pacific/Honolulu")

    tab.goto("/schedules/mondays")

    both = r"Mon, \w+ \d+,( \d+,)? 09:00:00 IST \(Sun, \w+ \d+, 17:30:00 HST\)"
    expect(tab.locator("#next")).to_contain_text(re.compile(both))
    assert re.search(r"Mon \w+ \d+ 09:00:00 IST +new", cluster.crawlctl("schedules").stdout)


def test_a_form_that_was_open_during_a_new_login_can_be_sent_again(cluster, api, tab):
    tab.goto("/new-job?project=testbed&spider=counting")
    tab.get_by_label("Arguments").fill('count=2\nnote="<b>')
    other = tab.context.new_page()
    other.goto("/login")
    other.get_by_label("Token").fill(cluster.token)
    press(other, "Log in")

    press(tab, "Run")
    expect(tab.get_by_role("alert")).to_contain_text("you have logged in again")
    press(tab, "Send again")

    assert api.wait(job_shown(tab))["spec"]["args"] == {"count": "2", "note": '"<b>'}


def test_a_waiting_url_says_why_and_a_cancelled_one_says_so(api, site, tab):
    api.call("POST", "/api/nodes/a/drain")
    by_api, by_page = (api.call("POST", "/crawl", {"url": site.url})["id"] for _ in range(2))

    tab.goto(f"/urls/{by_api}")
    expect(tab.locator("#waiting")).to_contain_text("a is draining")
    api.call("DELETE", f"/cancel/{by_api}")
    expect(tab.locator("#removed")).to_contain_text("was cancelled before it started")
    expect(tab.locator("#connection")).to_be_hidden()
    tab.goto(f"/urls/{by_page}/cancel")
    press(tab, "Cancel crawl")

    expect(tab.locator("h1")).to_contain_text("cancelled")
    api.call("POST", "/api/nodes/a/resume")
