"""Logins, CSRF tokens, and the escaping of scraped text."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from scheduler.dashboard.actions import ACTIONS
from tests.support.dashboard_client import DashboardClient, logged_in
from tests.support.eggs import tiny_egg

pytestmark = [pytest.mark.servers, pytest.mark.long]

PAGES = ["/", "/schedules", "/jobs", "/domains", "/proxies", "/nodes", "/releases", "/alerts"]
PAGES += ["/urls", "/schedules/yearly", "/jobs/waiting", "/domains/example.com"]
FORMS = ["/new-schedule", "/schedules/yearly/edit", "/domains/x.com", "/proxies", "/urls"]
FORMS += ["/alerts", "/logout", *(a.url(name="x", project="x") for a in ACTIONS.values())]
STUCK = {"project": "testbed", "spider": "counting", "labels": ["nowhere"]}


@pytest.fixture(scope="module")
def url(cluster, api):
    api.call("PUT", "/api/schedules/yearly", STUCK | {"cron": "@yearly"})
    api.call("POST", "/api/jobs", STUCK | {"id": "waiting"})
    return cluster.urls[0]


def test_the_login_redirects_back_to_the_page_but_never_to_another_site(cluster, url):
    stranger = DashboardClient(url)
    for path in (*PAGES, "/jobs/waiting/log", "/jobs/waiting/export"):
        assert stranger.get(path).headers["Location"].startswith("/login")
    assert stranger.get("/jobs?state=failed").headers["Location"].endswith("%3Fstate%3Dfailed")

    assert stranger.log_in(cluster.token, next="/jobs?a=b").headers["Location"] == "/jobs?a=b"
    for elsewhere in ("//x.invalid", "/\\x.invalid", "/\t/x.invalid", "https://x.invalid", ""):
        assert stranger.log_in(cluster.token, next=elsewhere).headers["Location"] == "/"


def test_the_cookie_is_not_a_token_and_ends_with_a_logout_or_a_revocation(api, url):
    token = api.call("POST", "/api/tokens", {"name": "leaver", "role": "read"})["token"]
    first, second = DashboardClient(url), logged_in(url, token)
    cookie = first.log_in(token).headers["Set-Cookie"]
    copy = dict(first.cookies)

    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert token not in cookie
    assert (
        "Secure"
        in DashboardClient(url, **{"X-Forwarded-Proto": "https"})
        .get("/login")
        .headers["Set-Cookie"]
    )
    assert first.get("/api/jobs").status == 401
    first.post("/logout", csrf=first.csrf_token())
    first.cookies = copy
    assert (first.get("/").status, second.get("/").status) == (303, 200)
    api.call("DELETE", "/api/tokens/leaver")
    assert second.get("/").status == 303


def test_a_header_opens_pages_too_but_a_nodes_token_opens_nothing(cluster, url):
    basic = base64.b64encode(f"anyone:{cluster.token}".encode()).decode()
    headers = [
        f"Bearer {cluster.token}",
        f"Basic {basic}",
        f"Bearer {cluster.node_token}",
        "Bearer x",
    ]

    assert [DashboardClient(url, Authorization=each).get("/").status for each in headers] == [
        200,
        200,
        403,
        401,
    ]
    assert [DashboardClient(url).log_in(each).status for each in (cluster.node_token, "x")] == [
        403,
        401,
    ]


def test_no_form_is_accepted_without_its_csrf_token_or_from_another_site(cluster, url):
    admin, other = logged_in(url, cluster.token), logged_in(url, cluster.token)
    own, foreign = admin.csrf_token(), other.csrf_token()

    for path in FORMS:
        assert admin.post(path).status == 403, path
        assert admin.post(path, csrf=foreign).status == 403, path
        assert admin.post(path, {"Sec-Fetch-Site": "same-site"}, csrf=own).status == 403, path
    assert (
        DashboardClient(url)
        .post("/login", token=cluster.token, csrf=other.csrf_token("/login"))
        .status
        == 403
    )
    assert admin.post("/schedules/yearly/resume", csrf=own).status == 303


@pytest.mark.parametrize(
    ("role", "offered"),
    [
        ("read", set()),
        ("submit", {"/urls", "/schedules/yearly/run", "/jobs/waiting/cancel", "/new-job"}),
    ],
)
def test_a_role_is_offered_its_own_actions_and_refused_the_rest(api, url, role, offered):
    visitor = logged_in(url, api.new_token(role))
    pages, csrf_token = "".join(map(visitor.read, PAGES)), visitor.csrf_token()
    forms = re.findall(r'method="post"(?: action="(.*?)")?', pages)
    buttons = re.findall(r'class="button[^"]*" href="(.*?)"', pages)

    assert {*forms, *buttons} - {"/logout", "/domains/*"} == offered
    for action in ACTIONS.values():
        status = visitor.post(action.url(name="x", project="x"), csrf=csrf_token).status
        assert status == (404 if action.role == role else 403), action.path
    for path in ("/new-schedule", "/domains/x.com", "/proxies", "/alerts"):
        assert visitor.post(path, csrf=csrf_token).status == 403


def test_errors_are_pages_with_the_content_security_policy(cluster, url):
    admin = logged_in(url, cluster.token)
    statuses = {"/": 200, "/nothing": 404, "/jobs/none": 404, "/schedules/none": 404}
    statuses |= {"/jobs?state=odd": 422, "/jobs/waiting?cursor=x": 422, "/domains/a%20b": 422}

    for path, status in statuses.items():
        reply = admin.get(path)
        assert (reply.status, reply.headers["Content-Type"][:9]) == (status, "text/html"), path
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
    assert "/docs lists them" in admin.get("/api/nothing").json()["message"]


def test_the_dashboard_leaves_the_api_its_405s_and_its_redirects(url):
    visitor = DashboardClient(url)

    for path in ("/api/apply", "/crawl", "/schedule.json"):
        assert "/docs lists them" in visitor.get(path).json()["message"]
        assert visitor.get(path).status == 405
    for path in ("/api/jobs", "/health"):
        assert visitor.get(f"{path}/").headers["Location"] == url + path


@pytest.mark.long
def test_the_printed_link_logs_in_one_browser_and_reaches_no_server(cluster, url, new_tab):
    link = json.loads(cluster.crawlctl("dashboard", "--json").stdout)["url"]
    first, second, asked = new_tab(url), new_tab(url), []
    first.on("request", lambda request: asked.append(request.url))

    for _ in range(2):
        first.goto(link, wait_until="commit")
        first.wait_for_url("/")
    second.goto(link, wait_until="commit")

    expect(second.get_by_role("alert")).to_contain_text("has been used")
    assert cluster.token not in link
    assert link.partition("#")[2] not in "".join(asked)


def test_scraped_text_stays_text(api, tab):
    markup = '"><img src=x onerror=alert(1)><script>alert(1)</script>'
    preamble = f"import logging; print({markup!r})"
    api.deploy("tiny", tiny_egg(yields="javascript:alert(1)" + markup, preamble=preamble), markup)
    job = api.finish("one", project="tiny", args={"note": markup}, key="value")["id"]

    for path in (*(f"/jobs/{job}?tab={t}" for t in ("log", "items", "changes")), "/releases"):
        tab.goto(path)
        expect(tab.locator("main")).to_contain_text("<img src=x onerror")
        assert tab.locator("main img, main script, a[href^=javascript]").count() == 0
