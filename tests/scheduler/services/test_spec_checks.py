"""A submit token may run a schedule's jobs again, but never with input that it chose."""

import secrets

import pytest

from crawlplatform.errors import ForbiddenError
from tests.support.cluster import Api, Cluster
from tests.support.dashboard_client import logged_in

pytestmark = [pytest.mark.servers, pytest.mark.long]

RERUNS = ["retry", "replay", "tasks/retry"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_ALLOW_NETWORKS="127.0.0.0/8") as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        cluster.api.call("PUT", "/api/projects/testbed/secrets/PASSWORD", {"value": "hush-hush"})
        yield cluster


@pytest.fixture
def submitter(api):
    return Api(api.urls, api.new_token("submit"))


@pytest.fixture
def spec(site):
    """A schedule whose task fails at once, because the spider does not allow its domain."""
    job = {"project": "testbed", "spider": "early_item", "retries": 0, "archive": True}
    return job | {"tasks": [site.url.replace("127.0.0.1", "localhost")], "cron": "@yearly"}


@pytest.fixture
def admin_only(receiver):
    return {"secrets": ["PASSWORD"], "on_finish": receiver.hook}


@pytest.fixture
def schedule():
    return f"/api/schedules/{secrets.token_hex(4)}"


def finish(client, path, body=None):
    return client.wait(client.call("POST", path, body)["id"])


def test_a_submit_token_reruns_a_job_with_inline_tasks_secrets_and_a_webhook(
    cluster, api, submitter, schedule, spec, admin_only
):
    api.call("PUT", schedule, spec | admin_only)
    job = finish(submitter, f"{schedule}/run")["id"]

    made = {action: finish(submitter, f"/api/jobs/{job}/{action}") for action in RERUNS}
    for action in ("retry", "replay"):
        made[f"{action} of a replay"] = finish(
            submitter, f"/api/jobs/{made['replay']['id']}/{action}"
        )
    windows = submitter.call("POST", f"{schedule}/replay", {"since": "2000-01-01"})["results"]

    assert len(windows) == 2
    for each in (*made.values(), *windows):
        assert admin_only.items() <= api.wait(each["id"])["spec"].items()
    visitor = logged_in(cluster.urls[0], api.new_token("submit"))
    for action in RERUNS:
        assert visitor.post(f"/jobs/{job}/{action}", csrf=visitor.csrf_token()).status == 303, (
            action
        )


def test_a_new_priority_does_not_keep_a_submit_token_from_retrying(
    api, submitter, schedule, spec, admin_only
):
    api.call("PUT", schedule, spec | admin_only | {"labels": ["nowhere"]})
    job = submitter.call("POST", f"{schedule}/run")["id"]
    submitter.call("PATCH", f"/api/jobs/{job}", {"priority": 5, "workers": 2})
    submitter.call("POST", f"/api/jobs/{job}/cancel")

    assert submitter.call("POST", f"/api/jobs/{job}/retry")["spec"]["secrets"] == ["PASSWORD"]


def test_a_job_whose_tasks_the_schedule_no_longer_has_needs_an_admin(
    cluster, api, submitter, schedule, spec, admin_only
):
    api.call("PUT", schedule, spec | admin_only)
    job = finish(submitter, f"{schedule}/run")["id"]
    api.call("PUT", schedule, spec | admin_only | {"tasks": ["other"]})
    visitor = logged_in(cluster.urls[0], api.new_token("submit"))

    for action in RERUNS:
        with pytest.raises(ForbiddenError, match=r"secrets: .* admin token"):
            submitter.call("POST", f"/api/jobs/{job}/{action}")
        form = {"csrf": visitor.csrf_token(), "choice": "original"}
        assert visitor.post(f"/jobs/{job}/{action}", **form).status == 403, action

    assert len(api.all("/api/jobs", schedule=schedule.rpartition("/")[2])) == 1


def test_a_replay_gains_no_secret_for_tasks_that_a_submit_token_chose(
    api, submitter, schedule, spec, admin_only
):
    submitter.send("PUT", "/api/lists/own", body=spec["tasks"][0].encode())
    api.call("PUT", schedule, spec | {"tasks": "own"})
    job = finish(submitter, f"{schedule}/run")["id"]
    api.call("PUT", schedule, spec | admin_only)

    with pytest.raises(ForbiddenError, match=r"secrets: .* admin token"):
        submitter.call("POST", f"/api/jobs/{job}/replay")
    with pytest.raises(ForbiddenError, match=r"secrets: .* admin token"):
        submitter.call("POST", f"{schedule}/replay", {"since": "2000-01-01"})

    assert finish(api, f"/api/jobs/{job}/replay")["spec"]["secrets"] == ["PASSWORD"]


def test_a_submit_token_cannot_replace_the_list_behind_inline_or_retried_tasks(
    api, submitter, schedule, spec, admin_only
):
    api.call("PUT", schedule, spec | admin_only)
    job = finish(api, f"{schedule}/run")
    retry = finish(api, f"/api/jobs/{job['id']}/tasks/retry")
    api.call("DELETE", schedule)

    for each in (job, retry):
        with pytest.raises(ForbiddenError, match="admin token"):
            submitter.send("PUT", f"/api/lists/{each['spec']['tasks']}", body=b"chosen\n")
