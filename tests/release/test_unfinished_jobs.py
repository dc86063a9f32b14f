"""A released `crawlctl up` stops in the middle of its work, and today's version finishes it."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import pytest

from tests.release.eggs import ordinary_project
from tests.release.processes import MixedCluster, Scheduler
from tests.release.versions import TODAY
from tests.support.sites import Site

pytestmark = [pytest.mark.servers, pytest.mark.long]

PAGES = 60
PAGES_BEFORE_THE_UPGRADE = 5
TITLES = sorted(map(str, range(PAGES)))
EARLY_TITLES = set(map(str, range(PAGES_BEFORE_THE_UPGRADE)))


class GatedSite(Site):
    """Only the first pages answer until ``opened`` is set. They link to many of the others."""

    def __init__(self, host):
        super().__init__(host)
        self.web(PAGES)
        for path in (f"/{number}" for number in range(PAGES_BEFORE_THE_UPGRADE, PAGES)):
            self.pages[path] = lambda page=self.pages[path]: self.opened.wait() and page()


@dataclass
class Upgrade:
    today: Scheduler
    sites: dict[str, GatedSite]
    """By the id of the job that crawls it."""


@pytest.fixture(scope="module")
def upgrade(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfinished")
    with (
        closing(GatedSite("127.0.0.1")) as frontier,
        closing(GatedSite("127.0.0.2")) as built_in,
        closing(GatedSite("127.0.0.3")) as tasks,
        MixedCluster(folder) as cluster,
    ):
        sites = {"frontier": frontier, "built-in": built_in, "tasks": tasks}
        old = cluster.up(release)
        old.crawlctl("deploy", ordinary_project(folder / "project"))
        old.send("PUT", "/api/domains/*", json={"rate": "1000/s", "concurrency": 100})
        old.submit("catalogue", id="frontier", args={"url": frontier.url}, resume=True, retries=0)
        start = {"url": f"{built_in.url}/0"}
        old.submit("site", id="built-in", project="crawlplatform", args=start, retries=0)
        keys = list(map(str, range(PAGES)))
        old.submit("lookup", id="tasks", args={"url": tasks.url}, tasks=keys, retries=0)
        for job_id in sites:
            old.wait_for(job_id, lambda job: job["items"] == PAGES_BEFORE_THE_UPGRADE)
        old.post("/api/nodes/node-1/drain")
        old.submit("lookup", id="queued", args={"url": tasks.url}, tasks=["missing-page", "59"])
        old.stop()

        for site in sites.values():
            site.hits.clear()
            site.opened.set()
        today = cluster.up(TODAY)
        today.post("/api/nodes/node-1/resume")
        yield Upgrade(today, sites)


@pytest.mark.parametrize("job_id", ["frontier", "built-in", "tasks"])
def test_a_job_continues_with_nothing_lost_or_doubled(upgrade, job_id):
    assert upgrade.today.titles(job_id) == TITLES

    fetched_today = {path.removeprefix("/") for path in upgrade.sites[job_id].paths()}
    assert fetched_today & set(TITLES) == set(TITLES) - EARLY_TITLES


@pytest.mark.parametrize("job_id", ["frontier", "tasks"])
def test_an_ordinary_egg_continues_on_todays_runtime(upgrade, release, job_id):
    runtimes = Counter(item["runtime"] for item in upgrade.today.items(job_id))
    early = PAGES_BEFORE_THE_UPGRADE
    assert runtimes == {release.name: early, TODAY.number: PAGES - early}


def test_a_job_that_had_not_started_runs(upgrade):
    assert upgrade.today.items("queued") == [{"title": "59", "runtime": TODAY.number}]
