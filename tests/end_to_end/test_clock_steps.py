"""Schedulers, databases and nodes whose wall clock is stepped by libfaketime."""

from contextlib import ExitStack
from datetime import datetime

import pytest

from crawlplatform.client import persist
from tests.support.clock import Clock
from tests.support.cluster import Cluster
from tests.support.servers import PostgreSQL
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

HOUR = 3600
SCHEDULE = {"project": "testbed", "spider": "counting", "every": "2s"}


@pytest.fixture
def clock():
    with Clock() as clock:
        yield clock


@pytest.fixture(params=["sqlite", "postgresql"])
def cluster(request, tmp_path, clock):
    """A cluster in which every process, and the database, reads ``clock``."""
    env = dict(clock.env)
    with ExitStack() as stack:
        if request.param == "postgresql":
            server = stack.enter_context(PostgreSQL(fsync=False))
            env["CRAWL_DATABASE_URL"] = server.new_database()
            clock.drive_postgresql(env["CRAWL_DATABASE_URL"])
            stack.callback(lambda: print((server.folder / "log").read_text()[-5000:]))
        cluster = stack.enter_context(Cluster(tmp_path, **env))
        cluster.add_node("a")
        cluster.api.deploy("testbed")
        yield cluster


def windows(api):
    found = persist(lambda: api.all("/api/coverage/s", limit=1000))
    return {datetime.fromisoformat(each["planned_at"]): each["outcome"] for each in found}


def wait_for_a_good_window(api, clock):
    """Wait until a window that starts after this call has its data."""
    since = clock.now()

    def is_good(planned_at, outcome):
        return since < planned_at < clock.now() and outcome == "complete"

    until(lambda: any(is_good(*each) for each in windows(api).items()), "a good window")


def test_schedules_and_running_jobs_survive_steps_in_both_directions(cluster, clock, site):
    api = cluster.api
    api.call("PUT", "/api/schedules/s", SCHEDULE)
    job_id = api.submit("follow", args={"url": site.chain(3, gate_at=1)}, timeout="20m")
    until(lambda: "/1" in site.paths())

    for step in (-HOUR, HOUR, HOUR / 2, -HOUR / 2):
        clock.step(step)
        wait_for_a_good_window(api, clock)
    site.opened.set()

    job = api.wait(job_id)
    assert (job["complete"], len(job["attempts"]), site.paths().count("/1")) == (True, 1, 1)
    future = {outcome for at, outcome in windows(api).items() if at > clock.now()}
    assert "complete" in future
    assert not future & {"missed", "skipped", "pending"}
    jobs = persist(lambda: api.all("/api/jobs", schedule="s"))
    planned = [each["planned_at"] for each in jobs]
    assert len(planned) == len(set(planned))
    until(api.is_healthy)


def test_a_download_times_out_after_the_nodes_clock_is_set_back(tmp_path, clock, site):
    with Cluster(tmp_path) as cluster:
        cluster.add_node("a", **clock.env)
        cluster.api.deploy("testbed")
        hang = site.opened.wait
        site.pages["/"] = lambda: clock.step(-HOUR) or hang()
        settings = {"DOWNLOAD_TIMEOUT": 1, "RETRY_ENABLED": False}

        job = cluster.api.finish("follow", args={"url": f"{site.url}/"}, settings=settings)

    assert (job["state"], clock.offset) == ("failed", -HOUR)
