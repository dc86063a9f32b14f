"""The API's own rules, against a real scheduler."""

import json
import re
import secrets

import pytest
import urllib3

from crawlplatform.errors import ConflictError, UnauthorizedError
from tests.support.waiting import MAX_WAIT_SECONDS, until

pytestmark = pytest.mark.servers

JOB = {"project": "testbed", "spider": "counting", "labels": ["nowhere"]}
NESTED = json.loads("[" * 220 + "]" * 220)
SCHEDULE = JOB | {"cron": "0 0 1 1 *"}


@pytest.fixture
def http(cluster):
    def http(method, path, body=None, *, token=cluster.token, headers=None, **options):
        headers = {"Content-Type": "application/json"} | (headers or {})
        if token:
            headers["Authorization"] = f"Bearer {token}"
        body = json.dumps(body) if isinstance(body, dict | list) else body
        options.setdefault("timeout", MAX_WAIT_SECONDS)
        return urllib3.request(
            method, cluster.urls[0] + path, body=body, headers=headers, **options
        )

    return http


@pytest.mark.parametrize(
    ("method", "path", "roles"),
    [
        ("GET", "/api/jobs", "read submit admin"),
        ("POST", "/api/jobs", "submit admin"),
        ("POST", "/api/jobs/x/cancel", "submit admin"),
        ("POST", "/api/schedules/x/run", "submit admin"),
        ("POST", "/schedule.json", "submit admin"),
        ("PUT", "/api/schedules/x", "admin"),
        ("POST", "/api/apply", "admin"),
        ("PUT", "/api/domains/x", "admin"),
        ("POST", "/addversion.json", "admin"),
        ("POST", "/delproject.json", "admin"),
        ("POST", "/api/projects/x/rollback", "admin"),
        ("POST", "/api/nodes/x/drain", "admin"),
        ("GET", "/api/tokens", "admin"),
        ("GET", "/protocol/v1/releases/x/egg", "admin node"),
        ("POST", "/protocol/v1/attempts/x/claim", "admin node"),
    ],
)
def test_a_route_admits_only_its_roles(api, http, method, path, roles):
    every = ["read", "submit", "admin", "node"]

    admitted = [r for r in every if http(method, path, token=api.new_token(r)).status != 403]

    assert admitted == roles.split()


def test_scrapyds_clients_get_its_page_of_jobs_and_browsers_the_dashboard(cluster, api, http):
    job_id = api.submit(**JOB)
    basic = urllib3.make_headers(basic_auth=f"anyone:{cluster.token}")

    def is_scrapyds(headers):
        page = http("GET", "/jobs", token=None, headers=basic | headers).data.decode()
        return f"<td>counting</td>\n    <td>{job_id}</td>" in page

    assert is_scrapyds({"Accept": "*/*"})
    assert not is_scrapyds({"Accept": "text/html,*/*"})
    assert not is_scrapyds({"Accept": "*/*", "Crawl-Refresh": "1"})
    assert http("GET", f"/items/testbed/counting/{job_id}.jl").status == 404


def test_listjobs_has_the_job_that_ended_last_first_however_old_it_is(api, http):
    older, newer = api.submit(**JOB), api.submit(**JOB)

    for job_id in (newer, "unknown", older):
        reply = http("POST", f"/cancel.json?project=testbed&job={job_id}").json()
        assert reply["prevstate"] == (None if job_id == "unknown" else "pending")

    assert [job["id"] for job in api.get("/listjobs.json")["finished"][:2]] == [older, newer]


def test_tokens_are_stored_hashed_and_can_be_revoked(cluster, api):
    token = cluster.crawlctl("tokens", "create", "temp", "--role", "read").stdout.strip()
    assert api.with_token(token).get("/api/whoami") == {"name": "temp", "role": "read"}

    cluster.crawlctl("tokens", "revoke", "temp")

    with pytest.raises(UnauthorizedError, match="revoked"):
        api.with_token(token).get("/api/whoami")
    stored = b"".join(path.read_bytes() for path in cluster.folder.glob("crawl.db*"))
    assert b"temp" in stored
    assert token.encode() not in stored
    assert cluster.token.encode() not in stored


def test_a_submit_token_may_use_only_the_allowed_settings_on_every_route(api, http):
    token, feeds = api.new_token("submit"), {"settings": {"FEEDS": {}}}
    by_admin = api.submit(**JOB, **feeds)
    api.call("POST", f"/api/jobs/{by_admin}/cancel")
    query = "project=testbed&spider=counting"

    assert http("POST", "/api/jobs", JOB | feeds, token=token).status == 403
    assert http("POST", f"/api/jobs/{by_admin}/retry", token=token).status == 403
    assert http("POST", f"/schedule.json?{query}&setting=FEEDS=x", token=token).status == 403
    assert http("POST", f"/schedule.json?{query}&start_urls=x", token=token).status == 403
    allowed = JOB | {"settings": {"LOG_LEVEL": "DEBUG"}}
    assert http("POST", "/api/jobs", allowed, token=token).status == 201


def test_a_submit_token_may_not_retry_a_privileged_job_once_its_schedule_is_gone(api, http):
    token = api.new_token("submit")
    api.call("PUT", "/api/schedules/bold", SCHEDULE | {"settings": {"ROBOTSTXT_OBEY": False}})
    first = http("POST", "/api/schedules/bold/run", token=token).json()["id"]
    api.call("POST", f"/api/jobs/{first}/cancel")
    second = http("POST", f"/api/jobs/{first}/retry", token=token).json()["id"]
    api.call("POST", f"/api/jobs/{second}/cancel")

    api.call("DELETE", "/api/schedules/bold")

    assert http("POST", f"/api/jobs/{first}/retry", token=token).status == 403


@pytest.mark.parametrize(
    ("route", "body", "status", "expected"),
    [
        ("POST /api/jobs", JOB | {"spider": "countin"}, 422, "spider: .* did you mean 'counting'"),
        ("POST /api/jobs", JOB | {"project": "nope"}, 422, "project: 'nope' is not deployed"),
        ("POST /api/jobs", JOB | {"retrys": 1}, 422, "'retrys'; did you mean 'retries'"),
        ("POST /api/jobs", JOB | {"timeout": 90}, 422, 'timeout: .* like "90s"'),
        ("POST /api/jobs", JOB | {"priority": 10**30}, 422, "priority: it should be less"),
        ("POST /api/jobs", JOB | {"args": {"a": "\0"}}, 422, "args.a: .*NUL"),
        ("POST /api/jobs", JOB | {"args": {"a": "\ud800"}}, 422, "(?i)unicode"),
        ("POST /api/jobs", JOB | {"args": {"a": [1]}}, 422, "args.a: an argument is text"),
        ("POST /api/jobs", JOB | {"settings": {"A": "\ud800"}}, 422, "(?i)unicode"),
        ("POST /api/jobs", JOB | {"id": "../x"}, 422, "id: '../x' is not allowed"),
        ("POST /api/jobs", JOB | {"settings": {"A": NESTED}}, 422, "settings.A: it is nested"),
        ("POST /api/jobs", JOB | {"settings": {"COOKIES_ENABLED": []}}, 422, "true or false"),
        (
            "POST /api/jobs",
            JOB | {"workers": 2},
            422,
            "workers: this needs a frontier, and so Redis",
        ),
        ("PUT /api/schedules/s", SCHEDULE | {"resume": True}, 422, "resume: this needs a frontier"),
        ("POST /api/jobs", {}, 422, "spider: it is missing"),
        ("POST /api/jobs", [], 422, "body: send a JSON object"),
        ("POST /api/jobs", '{"spider": ', 422, "body: it is not valid JSON"),
        ("POST /api/jobs", b"\xff\xfe\xfa", 400, "body: "),
        ("POST /api/jobs", "[" * 100_000, 400, "body: "),
        ("PUT /api/schedules/s", " " * (2**20 + 1), 413, "body: it is over the limit of 1MB"),
        (
            "PUT /api/schedules/s",
            iter([b" " * 2**19] * 3),
            413,
            "body: it is over the limit of 1MB",
        ),
        ("PUT /api/schedules/s", SCHEDULE | {"cron": "61 * * * *"}, 422, "cron: .* use 0-59"),
        ("PUT /api/schedules/s", SCHEDULE | {"timezone": "Mars"}, 422, "timezone: 'Mars'"),
        ("PUT /api/schedules/s", SCHEDULE | {"every": "1h"}, 422, "one of cron"),
        ("PUT /api/schedules/s", SCHEDULE | {"catch_up": "some"}, 422, "catch_up: .*'latest'"),
        ("PUT /api/schedules/a%20b", SCHEDULE, 422, "name: 'a b' is not allowed"),
        ("PUT /api/domains/example.com", {"rate": "fast"}, 422, 'rate: .* like "10/s"'),
        ("PUT /api/domains/example.com", {"concurrency": 0}, 422, "concurrency: "),
        ("PUT /api/domains/example.com", {"rates": "1/s"}, 422, "did you mean 'rate'"),
        ("PUT /api/domains/example.com:80", {}, 422, "name: .* no scheme, port"),
        ("PUT /api/domains/co.uk", {}, 422, "not one site's name"),
        ("POST /api/apply", [], 422, "body: send a JSON object"),
        ("POST /api/apply", {"schedules": {"s": {}}}, 422, "^schedules.s.spider: it is missing"),
        ("POST /api/apply?prune=true", {}, 422, "would remove them all"),
        ("POST /schedule.json?project=testbed", None, 422, "spider: it is missing"),
        ("POST /schedule.json?project=testbed&spider=slow&jobid=a/b", None, 422, "jobid: "),
        ("POST /schedule.json?project=testbed&spider=slow&setting=A", None, 422, "NAME=VALUE"),
        ("POST /schedule.json?project=testbed&spider=slow&_version=9", None, 422, "no version"),
        ("POST /addversion.json?project=../x&version=1", None, 422, "project: '../x'"),
        ("POST /addversion.json?project=x&version=1&egg=x", None, 422, "egg=@path"),
        ("POST /addversion.json?project=x&version=1", None, 422, "egg: it is missing"),
        (
            "POST /schedule.json?project=testbed&spider=slow&a=%ff",
            None,
            422,
            "a: .* not valid UTF-8",
        ),
        ("GET /api/jobs?state=done", None, 422, "state: it should be 'queued'"),
        ("GET /api/jobs?cursor=99999999999999999999", None, 422, "cursor: "),
        ("GET /api/jobs/a%00", None, 422, "NUL"),
        ("GET /api/jobs/x/items", None, 404, "there is no job 'x'"),
        ("GET /api/cron?expr=@daily&after=9999-12-31T23:00Z", None, 422, "after: "),
        ("GET /api/nothing", None, 404, "/docs lists them"),
    ],
    ids=lambda value: str(value)[:40] if isinstance(value, str | int) else "",
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(
    cluster, api, http, route, body, status, expected
):
    def everything():
        return [job["id"] for job in api.all("/api/jobs")], api.all("/api/schedules")

    before = everything()

    reply = http(*route.split(), body)

    assert (reply.status, reply.json()["status"]) == (status, "error")
    assert re.search(expected, reply.json()["message"])
    assert everything() == before
    assert "Traceback" not in cluster.schedulers[0].log.read_text()


def test_paging_skips_and_repeats_nothing(api):
    made = [api.submit(**JOB | {"spider": "exits"}) for _ in range(5)]

    seen, cursor = [], None
    for _ in range(3):
        page = api.get("/api/jobs", spider="exits", state="queued", limit=2, cursor=cursor)
        seen, cursor = seen + [job["id"] for job in page["results"]], page["next"]

    assert (seen, cursor) == (made[::-1], None)


def test_a_schedule_takes_effect_at_once_and_can_be_paused_resumed_and_run(api):
    name = secrets.token_hex(4)
    path = f"/api/schedules/{name}"
    api.call("PUT", path, JOB | {"every": "1s"})

    until(lambda: any(w["outcome"] == "skipped" for w in api.all(f"/api/coverage/{name}")))
    [job] = api.all("/api/jobs", schedule=name)
    with pytest.raises(ConflictError, match="already has an active job"):
        api.call("POST", f"{path}/run")
    assert api.call("POST", f"{path}/pause")["next_at"] is None
    api.call("POST", f"/api/jobs/{job['id']}/cancel")
    assert api.call("POST", f"{path}/run")["planned_at"] is None
    assert api.call("PUT", path, api.get(path) | {"priority": 3})["paused"]
    assert api.call("POST", f"{path}/resume")["next_at"]
    api.call("DELETE", path)
    assert api.all(f"/api/coverage/{name}")[-1]["outcome"] == "cancelled"


def test_a_cron_line_can_be_previewed(api):
    query = {"expr": "30 2 * * *", "timezone": "America/New_York", "after": "2027-03-13T12:00Z"}

    assert api.get("/api/cron", **query, count=2) == {
        "times": ["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"],
        "description": "At 02:30 every day (America/New_York)",
    }


def test_the_api_docs_load_no_outside_assets(http):
    assets = re.findall(r'(?:src|href)="(.*?)"', http("GET", "/docs", token=None).data.decode())

    assert len(assets) == 3
    assert [http("GET", asset, token=None).status for asset in assets] == [200] * 3
