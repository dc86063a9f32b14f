"""The API and the dashboard on rows that a later version, or a bug, has written."""

import sqlite3
from contextlib import closing

import pytest
import urllib3

from crawlplatform.errors import InvalidError
from tests.support.dashboard_client import logged_in
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

SPEC = {"project": "testbed", "spider": "counting"}


@pytest.fixture
def sql(cluster):
    def execute(script):
        with closing(sqlite3.connect(cluster.folder / "crawl.db", timeout=30)) as connection:
            connection.executescript(script)

    return execute


def test_every_list_and_page_shows_rows_with_unknown_keys_and_values(cluster, api, sql):
    api.call("PUT", "/api/schedules/later", SPEC | {"every": "1s"})
    api.limit("later.com", rate="1/s")
    api.call("POST", "/api/tokens", {"name": "later", "role": "read"})
    ended = until(lambda: api.all("/api/jobs", schedule="later", state="succeeded"))[0]["id"]
    api.call("POST", "/api/schedules/later/pause")
    sql(f"""
        UPDATE jobs SET state = 'archived', reason = 'repaired', live_schedule = NULL,
            spec = json_set(spec, '$.later', 1, '$.checks.later', 2, '$.engine', 'stealth')
            WHERE id = '{ended}';
        UPDATE attempts SET state = 'archived', reason = 'repaired',
            ending = json_set(ending, '$.intervention', 'preempted') WHERE id = '{ended}';
        UPDATE schedules SET spec = json_set(spec, '$.every', NULL, '$.on', 1, '$.paused', NULL);
        UPDATE schedule_records SET record = json_set(record, '$.last.reason', 'repaired');
        UPDATE ticks SET state = 'deferred', job_state = NULL, data = 'none';
        UPDATE ticks SET data = 'unchanged' WHERE job_id = '{ended}';
        UPDATE domain_rules SET rule = json_set(rule, '$.ladder', json('["stealth"]'))
            WHERE name = 'later.com';
        UPDATE tokens SET role = 'auditor' WHERE name = 'later';
        INSERT INTO alerts (kind, subject, is_open, title, cause, page, count, opened_at, last_at,
            recovery, announced, has_news)
            VALUES ('later', 'later', 1, 'A price fell', '', '/', 1, datetime(), datetime(),
            '', 1, 0);
    """)
    pages = ["jobs", f"jobs/{ended}", "schedules", "schedules/later", "alerts", "domains"]
    browser = logged_in(cluster.urls[0], cluster.token)

    for page in ["", *pages, "domains/later.com"]:
        assert browser.get(f"/{page}").status == 200, page
    answers = {page: api.get(f"/api/{page}") for page in [*pages, "tokens", "diagnosis"]}

    assert browser.get("/schedules/later/edit").status == 422
    assert answers[f"jobs/{ended}"]["reason"] == "repaired"
    assert "later" in {each["kind"] for each in answers["alerts"]["results"]}
    assert "unchanged" in {each["outcome"] for each in api.all("/api/coverage/later")}
    assert api.all("/api/coverage")[0]["windows"]["unchanged"] == 1
    assert api.get("/listjobs.json", project="testbed")["status"] == "ok"
    assert api.send("GET", "/metrics")
    with pytest.raises(InvalidError, match=r"^on: this scheduler has version"):
        api.call("POST", "/api/schedules/later/run")


def test_a_job_with_an_unknown_key_is_not_changed_and_so_keeps_the_key(api, sql):
    job = api.call("POST", "/api/jobs", SPEC | {"labels": ["nowhere"]})["id"]
    sql(f"UPDATE jobs SET spec = json_set(spec, '$.later', 1) WHERE id = '{job}'")

    with pytest.raises(InvalidError, match=r"^later: this scheduler has version"):
        api.call("PATCH", f"/api/jobs/{job}", {"priority": 1})


def test_a_claim_does_not_start_a_job_with_an_unknown_key(api, sql):
    # The key appears once the job is dispatched, as if a later version were the leader.
    sql("""
        CREATE TRIGGER later AFTER INSERT ON attempts BEGIN
            UPDATE jobs SET spec = json_set(spec, '$.later', 1)
            WHERE number = NEW.job_number AND priority = 7;
        END
    """)

    job = api.finish("counting", priority=7)

    assert (job["reason"], job["items"]) == ("cannot_start", 0)
    assert "later: this scheduler has version" in job["message"]


def test_a_broken_constraint_is_a_500_and_not_an_outage(cluster, sql):
    sql("""
        CREATE TRIGGER bug BEFORE INSERT ON tokens WHEN NEW.name = 'bug' BEGIN
            SELECT RAISE(ABORT, 'a constraint failed');
        END
    """)

    reply = urllib3.request(
        "POST",
        f"{cluster.urls[0]}/api/tokens",
        json={"name": "bug", "role": "read"},
        headers={"Authorization": f"Bearer {cluster.token}"},
    )

    assert reply.status == 500
    until(lambda: "IntegrityError" in cluster.schedulers[0].log.read_text())
