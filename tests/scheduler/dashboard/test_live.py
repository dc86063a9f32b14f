"""Pages that refresh themselves: while someone uses them, through outages, and behind nginx."""

import re
import signal

import pytest
from playwright.sync_api import expect

from scheduler.cli.connection import every_result
from tests.support.cluster import Cluster
from tests.support.dashboard_client import DashboardClient, logged_in
from tests.support.deployed import Nginx
from tests.support.eggs import tiny_egg
from tests.support.servers import PostgreSQL

pytestmark = [pytest.mark.servers, pytest.mark.long]

STUCK = {"project": "testbed", "spider": "counting", "labels": ["nowhere"]}
HIDE = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""
FLOOD = """
import asyncio
class Flood(scrapy.Spider):
    name = "flood"
    async def start(self):
        for number in range(150):
            await asyncio.sleep(0.1)
            print(("é" * 50 + "\\n") * 1000, end=f"burst {number}\\n", flush=True)
        yield {"done": True}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, schedulers=2, CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        yield cluster


def test_a_refresh_leaves_focus_text_scroll_details_and_selection_alone(api, tab):
    api.call("PUT", "/api/schedules/held", STUCK | {"cron": "@yearly"})
    for _ in range(40):
        api.submit(**STUCK)
    tab.goto("/jobs")
    tab.get_by_role("searchbox").fill("half a wor")
    link = tab.locator("tbody a").nth(30).element_handle()
    link.focus()
    top = link.bounding_box()["y"]

    expect(tab.locator(f"[id='job:{api.submit(**STUCK)}']")).to_be_attached()

    assert link.evaluate("link => link === document.activeElement")
    assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
    expect(tab.get_by_role("searchbox")).to_have_value("half a wor")

    tab.goto("/schedules/held")
    tab.get_by_text("Spec", exact=True).click()
    tab.locator("#spec pre").select_text()
    api.call("POST", "/api/schedules/held/pause")
    for _ in range(2):
        tab.wait_for_event("response")
    assert '"spider": "counting"' in tab.evaluate("getSelection().toString()")
    tab.evaluate("getSelection().removeAllRanges()")
    expect(tab.get_by_role("button", name="Resume")).to_be_visible()
    expect(tab.locator("#spec pre")).to_be_visible()


def test_a_hidden_tab_does_not_refresh(api, tab):
    job, asked = api.submit(**STUCK), []
    tab.clock.install()
    tab.goto(f"/jobs/{job}")
    tab.evaluate(HIDE, True)
    tab.wait_for_load_state("networkidle")
    tab.on("request", lambda request: asked.append(request.url))
    api.call("POST", f"/api/jobs/{job}/cancel")

    tab.clock.run_for(60_000)

    assert "queued" in tab.inner_text("h1")
    assert asked == []
    tab.evaluate(HIDE, False)
    expect(tab.locator("h1")).to_contain_text("cancelled")


def test_a_schedule_is_made_by_keyboard_with_its_times_in_the_readers_zone(cluster, api, new_tab):
    tab = new_tab(cluster.urls[0], cluster.token, timezone_id="Asia/Tokyo")
    tab.goto("/new-schedule")

    for key in ("Tab", "Enter"):  # the link that skips the navigation
        tab.keyboard.press(key)
    for text in ("typed", "testbed", "counting", "", "", "0 9 1 1 *"):
        tab.keyboard.press("Tab")
        tab.keyboard.type(text)
    expect(tab.locator("#preview")).to_contain_text("At 09:00 on January 1 (UTC)")
    expect(tab.locator("#preview time").first).to_contain_text("18:00:00")
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    tab.keyboard.press("Enter")

    expect(tab.locator("h1")).to_contain_text("typed")
    assert api.get("/api/schedules/typed")["cron"] == "0 9 1 1 *"


def test_a_flood_of_log_is_followed_in_bounded_memory(api, tab):
    api.deploy("tiny", tiny_egg(preamble=FLOOD))
    job = api.submit("flood", project="tiny")
    tab.goto(f"/jobs/{job}")

    expect(tab.locator("#log")).to_contain_text("succeeded")

    text = tab.locator("#log").text_content()
    assert len(api.log(job).encode()) > 14 * 2**20
    assert 60_000 < len(text) <= 300_000
    assert "\ufffd" not in text
    assert tab.locator("#log").evaluate("e => e.scrollHeight - e.scrollTop - e.clientHeight") < 2
    tab.get_by_role("link", name="Earlier").click()
    expect(tab.locator("#log")).not_to_contain_text("succeeded")


def test_a_page_says_when_its_refresh_is_refused_and_then_recovers(tab):
    tab.route("**/*", lambda route: route.fulfill(status=503, headers={"Retry-After": "2"}))
    expect(tab.locator("#connection")).to_contain_text("The scheduler is busy.")

    tab.unroute("**/*")
    expect(tab.locator("#connection")).to_be_hidden()


def test_pages_say_when_the_scheduler_is_down_and_the_login_works_on_another(cluster, tab):
    cluster.schedulers[0].kill()
    expect(tab.locator("#connection")).to_contain_text("cannot be reached")
    other = tab.context.new_page()
    other.goto(f"{cluster.urls[1]}/nodes")
    expect(other.locator("h1")).to_have_text("Nodes")

    cluster.schedulers[0].start()
    expect(tab.locator("#connection")).to_be_hidden()
    other.get_by_role("button", name="Log out").click()
    expect(tab.locator("#connection")).to_contain_text("logged out")


def test_pages_and_limits_work_while_redis_is_frozen(cluster, api, redis):
    admin = logged_in(cluster.urls[1], cluster.token)
    redis.process.send_signal(signal.SIGSTOP)
    try:
        for path in ("/", "/domains", "/domains?search=x", "/domains/x.test", "/proxies", "/nodes"):
            assert re.search("Redis (does not answer|is down)", admin.read(path))
        admin.post("/domains/x.test", rate="7/s", csrf=admin.csrf_token("/jobs"))
    finally:
        redis.process.send_signal(signal.SIGCONT)

    assert api.get("/api/domains/x.test")["rate"] == "7/s"


def test_a_page_says_that_the_database_is_down_and_recovers_with_it(tmp_path, new_tab):
    with PostgreSQL() as server, Cluster(tmp_path, CRAWL_DATABASE_URL=server.new_database()) as own:
        tab = new_tab(own.urls[0], own.token)
        server.kill()

        assert tab.goto("/schedules").status == 503
        expect(tab.get_by_role("alert")).to_contain_text("database is unavailable")
        server.start()
        expect(tab.locator("main")).to_contain_text("There is no schedule yet")


def test_long_lists_come_in_pages(api, tab):
    names = [f"many-{number:02}" for number in range(30)]
    for name in names:
        api.call("PUT", f"/api/schedules/{name}", STUCK | {"cron": "@yearly"})

    tab.goto("/schedules?search=many")
    first = tab.locator("tbody th a").all_inner_texts()
    tab.get_by_role("link", name="Next").click()

    expect(tab.locator("tbody th a")).to_have_text(names[25:])
    assert first == names[:25]
    paged = list(every_result(api, "/api/coverage", limit=7))
    assert paged == api.all("/api/coverage")
    assert len(paged) >= 30 > len(api.all("/api/coverage", limit=7))


def test_the_submit_rate_holds_for_pages_too(tmp_path):
    with Cluster(tmp_path, CRAWL_SUBMIT_RATE="1/h") as cluster:
        visitor = DashboardClient(cluster.urls[0], Authorization=f"Bearer {cluster.token}")
        csrf_token = visitor.csrf_token("/urls")

        statuses = [visitor.post("/jobs/none/retry", csrf=csrf_token).status for _ in range(5)]

    assert (statuses[0], statuses[-1]) == (404, 429)


def test_the_login_an_action_and_the_live_log_work_behind_nginx(cluster, api, site, new_tab):
    spec = {"project": "testbed", "spider": "follow", "args": {"url": site.chain(3, gate_at=1)}}
    api.call("PUT", "/api/schedules/far", spec | {"cron": "@yearly"})
    link = api.call("POST", "/api/logins")["path"]
    with Nginx(cluster.ports) as nginx:
        tab = new_tab(nginx.url, ignore_https_errors=True)
        tab.goto(link, wait_until="commit")
        tab.wait_for_url("/")
        tab.goto("/schedules/far")
        tab.get_by_role("button", name="Run now").click()

        expect(tab.locator("#log")).to_contain_text("Spider opened")
        site.opened.set()
        expect(tab.locator("h1")).to_contain_text("succeeded")

        assert tab.locator("#log").text_content() == api.log(tab.url.rpartition("/")[2])
        assert {cookie["secure"] for cookie in tab.context.cookies()} == {True}
        assert "POST /login" in (log := nginx.access_log.read_text())
        assert link.partition("#")[2] not in log
