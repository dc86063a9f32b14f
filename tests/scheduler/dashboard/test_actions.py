"""Each action, as an operator takes it in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from scheduler.local.eggs import ensure_built_in
from tests.support.cluster import Cluster
from tests.support.eggs import tiny_egg
from tests.support.receiver import Receiver
from tests.support.sites import Reply, Site, page
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

YEARLY = {"project": "testbed", "cron": "@yearly", "retries": 0}


@pytest.fixture(scope="module")
def receiver():
    yield (receiver := Receiver())
    receiver.close()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis, receiver):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_ALERT_URLS": receiver.hook}
    with Cluster(
        tmp_path_factory.mktemp("cluster"), CRAWL_ALLOW_NETWORKS="127.0.0.0/8", **env
    ) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        ensure_built_in(cluster.api)
        yield cluster


def press(tab, name):
    tab.get_by_role("button", name=name).click()


def confirm(tab, link, button):
    tab.get_by_role("link", name=link).click()
    press(tab, button)
    expect(tab.locator("#flash")).to_be_visible()


def job_shown(tab):
    expect(tab.locator("#flash")).to_be_visible()
    return tab.url.rpartition("/")[2]


def run(api, name):
    return api.wait(api.call("POST", f"/api/schedules/{name}/run")["id"])


def test_an_alert_leads_through_the_login_to_its_cause_and_a_retry(
    cluster, api, site, receiver, new_tab
):
    site.pages["/"] = page("raise")
    spec = {"spider": "follow", "args": {"url": site.url}, "alert_after": 1}
    api.call("PUT", "/api/schedules/prices", YEARLY | spec)
    failed = run(api, "prices")
    phone = new_tab(cluster.urls[0], viewport={"width": 390, "height": 800})

    phone.goto(receiver.wait("open", subject="prices")["link"])
    phone.keyboard.type(cluster.token + "\n")
    expect(phone.locator("#verdict")).to_contain_text("KeyError")
    for path in (
        "/",
        "/schedules",
        "/schedules/prices",
        "/alerts",
        "/jobs",
        f"/jobs/{failed['id']}",
    ):
        phone.goto(path)
        expect(phone.locator("main")).to_contain_text("KeyError")
        assert phone.evaluate("document.documentElement.scrollWidth") == 390
    site.pages["/"] = page("fixed")
    press(phone, "Retry")

    expect(phone.locator("h1")).to_contain_text("succeeded")
    assert api.titles(job_shown(phone)) == ["fixed"]
    phone.goto("/")
    expect(phone.locator("#no-problems")).to_be_visible()


def test_a_job_is_replayed_and_its_files_are_downloaded(api, site, tab):
    site.pages["/"] = page("kept")
    job = api.finish("follow", args={"url": site.url}, archive=True, key="title")["id"]
    wanted = [("log", "Download", "Spider closed"), ("changes", "Download all", '"new"')]
    wanted += [("items", "CSV", "title\r\nkept"), ("items", "JSON lines", '"kept"')]

    for name, link, expected in wanted:
        tab.goto(f"/jobs/{job}?tab={name}")
        with tab.expect_download() as download:
            tab.get_by_role("link", name=link).click()
        assert expected.encode() in download.value.path().read_bytes()
    press(tab, "Replay")

    assert api.wait(job_shown(tab))["replay_of"] == job


def test_a_screenshot_and_a_failed_url_are_shown(api, site, tab):
    site.pages |= {"/": page("home", "/broken"), "/broken": Reply(status=500)}
    job = api.finish("site", project="crawlplatform", args={"url": site.url}, screenshot=True)

    tab.goto(f"/jobs/{job['id']}?tab=urls")
    expect(tab.locator("#results")).to_contain_text(f"{site.url}/broken")
    tab.goto(f"/jobs/{job['id']}?tab=items")
    with tab.expect_response("**/*.png") as picture:
        tab.get_by_role("link", name="screenshot").first.click()

    assert (picture.value.status, picture.value.headers["content-type"]) == (200, "image/png")


def test_an_unusual_job_is_accepted(api, site, tab):
    api.call(
        "PUT", "/api/schedules/web", YEARLY | {"spider": "follow", "args": {"url": f"{site.url}/0"}}
    )
    for pages in (100, 100, 100, 2):
        site.web(pages)
        job = run(api, "web")
    assert job["reason"] == "unusual"

    tab.goto(f"/jobs/{job['id']}")
    confirm(tab, "Accept as normal", "Accept as normal")

    assert api.job(job["id"])["reason"] == "accepted"


def test_failed_windows_are_replayed(api, site, tab):
    site.pages["/"] = page("only one")
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.url}, "archive": True}
    api.call("PUT", "/api/schedules/often", spec | {"every": "3s", "checks": {"min_items": 2}})
    until(lambda: api.all("/api/jobs", schedule="often", state="failed"))
    api.call("PUT", "/api/schedules/often", spec | {"every": "3s", "paused": True})

    tab.goto("/schedules/often")
    expect(tab.locator(".large > .strip .failed").first).to_be_visible()
    confirm(tab, "Replay failed windows", "Replay failed windows")

    expect(tab.locator(".large > .strip .complete").first).to_be_visible()


def test_failed_tasks_are_shown_first_and_retried(api, site, tab):
    site.pages |= {"/shared": page("shared"), "/detail": page("detail")}
    job = api.finish("lookup", args={"url": site.url}, tasks=["fine", "unusable"])

    tab.goto(f"/jobs/{job['id']}")
    expect(tab.locator("#results tbody")).to_contain_text("no such county")
    press(tab, "Retry failed tasks")

    assert [task["key"] for task in api.all(f"/api/jobs/{job_shown(tab)}/tasks")] == ["unusable"]


def test_a_schedule_is_created_edited_run_and_removed_without_javascript(cluster, api, new_tab):
    tab = new_tab(cluster.urls[0], cluster.token, java_script_enabled=False)
    rest = {"labels": ["nowhere"], "checks": {"min_items": 3}}
    typed = {"name": "new", "project": "testbed", "spider": "countin", "when": "0 9 1 1 *"}
    tab.goto("/new-schedule")
    for name, text in (typed | {"args": "count=3", "rest": json.dumps(rest)}).items():
        tab.fill(f"form [name={name}]", text)
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("did you mean 'counting'")
    expect(tab.locator("#preview")).to_contain_text(re.compile(r"Jan 1, \d+, 09:00:00 UTC"))
    tab.fill("[name=spider]", "counting")
    press(tab, "Save")
    press(tab, "Pause")
    before = api.get("/api/schedules/new")

    tab.get_by_role("link", name="Edit").click()
    tab.fill("[name=alert_after]", "1")
    tab.fill("[name=fresh_within]", "2h")
    tab.uncheck("[name=alert_gaps]")
    press(tab, "Save")
    edits = {"alert_after": 1, "fresh_within": "2h", "alert_gaps": False}
    assert api.get("/api/schedules/new") == before | edits
    assert (before["paused"], before["args"], before["labels"]) == (
        True,
        {"count": "3"},
        ["nowhere"],
    )

    press(tab, "Resume")
    assert not api.get("/api/schedules/new")["paused"]
    press(tab, "Run now")
    job = job_shown(tab)
    expect(tab.locator("#verdict")).to_contain_text("nowhere")
    confirm(tab, "Cancel job", "Cancel job")
    assert api.job(job)["state"] == "cancelled"
    tab.goto("/schedules/new")
    confirm(tab, "Remove", "Remove schedule")
    assert "new" not in [each["name"] for each in api.all("/api/schedules")]
    tab.goto(f"/jobs/{job}")
    tab.get_by_role("link", name="new", exact=True).click()
    expect(tab.locator("h1")).to_contain_text("removed")


def test_a_form_never_replaces_a_schedule_that_its_user_has_not_seen(api, tab):
    api.call("PUT", "/api/schedules/shared", YEARLY | {"spider": "counting"})
    tab.goto("/schedules/shared/edit")
    api.call("PUT", "/api/schedules/shared", YEARLY | {"spider": "counting", "priority": 7})

    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("changed while you were editing")
    tab.goto("/new-schedule")
    tab.fill("form [name=name]", "shared")
    tab.fill("[name=spider]", "site")
    press(tab, "Save")

    expect(tab.get_by_role("alert")).to_contain_text("already")
    assert api.get("/api/schedules/shared")["priority"] == 7


def test_a_domain_is_limited_and_paused_and_keeps_the_rest_of_its_rule(api, tab):
    api.limit("shop.test", headers={"Authorization": "hush"}, ladder=[])
    before = api.get("/api/domains/shop.test")["rule"]
    tab.goto("/domains?search=shop")
    tab.get_by_role("link", name="shop.test").click()

    press(tab, "Pause")
    tab.get_by_label("Rate").fill("fast")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("not a rate")
    expect(tab.get_by_label("Rate")).to_have_value("fast")
    tab.get_by_label("Rate").fill("3/s")
    press(tab, "Save")
    expect(tab.locator("#facts")).to_contain_text("3/s")

    assert api.get("/api/domains/shop.test")["rule"] == before | {"rate": "3/s", "paused": True}
    assert "hush" not in tab.content()
    press(tab, "Resume")
    confirm(tab, "Remove rule", "Remove rule")
    assert api.get("/api/domains/shop.test")["rule"] is None


def test_a_domains_rate_is_shown_against_its_limit(api, site, tab):
    api.limit("127.0.0.1", rate="5/s")
    job = api.submit("follow", args={"url": site.chain(1000)})

    tab.goto("/domains")
    expect(tab.locator("[id='domain:127.0.0.1']")).to_contain_text(re.compile(r"[1-6]/s of 5/s"))

    api.call("POST", f"/api/jobs/{job}/cancel")
    api.call("DELETE", "/api/domains/127.0.0.1")
    api.wait(job)


def test_a_domain_that_blocks_says_why(api, tab):
    site = Site("127.0.0.2")
    site.pages["/"] = Reply(status=429)
    job = api.submit("follow", args={"url": site.url}, settings={"RETRY_TIMES": 20})

    tab.goto("/domains/127.0.0.2")
    expect(tab.locator("#blocked")).to_contain_text("429")

    expect(tab.locator("h1")).to_contain_text("blocked")
    api.call("POST", f"/api/jobs/{job}/cancel")
    api.wait(job)
    site.close()


def test_proxies_are_added_and_removed(api, site, tab):
    line = site.url.replace("//", "//user:hush@")
    tab.goto("/proxies")
    tab.get_by_label("One on each line").fill(f"{line}\nnonsense")
    press(tab, "Add")
    expect(tab.get_by_role("alert")).to_contain_text("2")
    expect(tab.get_by_label("One on each line")).to_have_value(f"{line}\nnonsense")
    tab.get_by_label("One on each line").fill(line)
    press(tab, "Add")

    expect(tab.locator("#list")).to_contain_text("***@127.0.0.1")
    assert "hush" not in tab.content()
    confirm(tab, "Remove", "Remove proxy")
    assert api.all("/api/proxies") == []


def test_a_node_is_drained_resumed_and_forgotten(cluster, api, tab):
    node = cluster.add_node("spare")
    tab.goto("/nodes")
    expect(tab.locator("#schedulers")).to_contain_text("leads")
    expect(tab.locator("#list")).to_contain_text("GB free")

    press(tab, "Drain spare")
    until(lambda: api.node("spare")["draining"])
    press(tab, "Resume spare")
    until(lambda: not api.node("spare")["draining"])
    node.kill()
    confirm(tab, "Forget spare", "Forget node")

    assert api.node("spare") is None


def test_a_release_is_rolled_back(api, tab):
    for version in ("1", "2"):
        api.deploy("tiny", tiny_egg(yields=version), version)

    tab.goto("/releases")
    confirm(tab, "Roll back to 1", "Activate release")

    assert [each["active"] for each in api.all("/api/projects/tiny/releases")] == [False, True]


def test_one_url_is_crawled_and_another_is_cancelled(api, site, tab):
    site.pages["/"] = page("&lt;b&gt;One")
    for url in (site.url, site.chain(1, gate_at=0)):
        tab.goto("/")
        tab.get_by_label("URL").fill(url)
        tab.get_by_label("Engine").select_option("http")
        press(tab, "Crawl")
        if url == site.url:
            expect(tab.locator("#result")).to_contain_text("<b>One")

    confirm(tab, "Cancel crawl", "Cancel crawl")

    assert not any(each["state"] in ("queued", "running") for each in api.all("/crawls"))


def test_a_test_message_is_sent_to_the_channels(receiver, tab):
    tab.goto("/alerts")
    receiver.status = 500
    press(tab, "Send a test")
    expect(tab.get_by_role("alert")).to_contain_text("500")
    receiver.status = 200
    press(tab, "Send a test")

    expect(tab.locator("#flash")).to_contain_text("Every channel accepted")
    assert "s3cret" not in tab.content()
