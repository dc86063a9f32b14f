"""A cluster in the middle of a rolling upgrade: a scheduler and a node of each version."""

import json
import signal
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest

from tests.release import records
from tests.release.eggs import built_in_egg
from tests.release.processes import MixedCluster, Scheduler
from tests.release.versions import TODAY
from tests.support.sites import Site, page
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

PAGES = 6
TITLES = [str(number) for number in range(PAGES)]
SIDES = ("old", "new")


@dataclass
class Mixed:
    old: Scheduler
    new: Scheduler
    site: Site

    def __getitem__(self, side):
        return getattr(self, side)


@pytest.fixture(scope="module")
def mixed(release, postgresql, redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    redis.wipe()
    with (
        closing(Site()) as site,
        MixedCluster(
            folder,
            CRAWL_DATABASE_URL=postgresql.new_database(),
            CRAWL_REDIS_URL=redis.url,
            CRAWL_ARCHIVE_URL=folder / "archive",
        ) as cluster,
    ):
        site.web(PAGES)
        site.pages["/webhook"] = page("received")
        old = cluster.start_scheduler(release)
        new = cluster.start_scheduler(TODAY)  # It migrates the database under the other one.
        # Each node reports to the scheduler of the other version.
        cluster.start_node(release, "old", new)
        cluster.start_node(TODAY, "new", old)
        records.configure(old, site)
        old.post("/api/schedules/prices/pause")
        yield Mixed(old, new, site)


def make_leader(mixed, side):
    """The other one is frozen and not restarted, since a release cannot start on a newer schema."""
    wanted, other = (mixed.old, mixed.new) if side == "old" else (mixed.new, mixed.old)
    if not leads(wanted):
        other.service.signal(signal.SIGSTOP)
        try:
            until(lambda: leads(wanted), f"the {side} scheduler to lead")
        finally:
            other.service.signal(signal.SIGCONT)


def leads(scheduler):
    port = scheduler.url.rpartition(":")[2]
    return any(
        sample.value and sample.labels["replica"].endswith(f":{port}")
        for sample in records.metric_samples(scheduler)
        if sample.name == "crawl_replica_leads"
    )


@contextmanager
def only_node(mixed, side):
    (other,) = set(SIDES) - {side}
    mixed.new.post(f"/api/nodes/{other}/drain")
    try:
        yield
    finally:
        mixed.new.post(f"/api/nodes/{other}/resume")


def test_each_node_shows_its_version(mixed, release):
    assert TODAY.number != release.name, "raise crawlplatform.__version__ after a release"
    for scheduler in (mixed.old, mixed.new):
        versions = {node["name"]: node["version"] for node in scheduler.list("/api/nodes")}
        assert versions == {"old": release.name, "new": TODAY.number}


@pytest.mark.parametrize(("leader", "writer"), [("old", "new"), ("new", "old")])
def test_one_scheduler_runs_and_shows_what_the_other_has_written(mixed, leader, writer):
    make_leader(mixed, leader)
    for name in ("members", "parcels", "pictures", "prices", "too-few"):
        mixed[writer].send("DELETE", f"/api/schedules/{name}")

    mixed[writer].send("PUT", "/api/domains/shop.example", json={"rate": "1/s"})
    records.configure(mixed[writer], mixed.site)
    mixed[writer].post("/api/tokens", name=f"reader-{writer}", role="read")
    job_id = mixed[writer].submit("lookup", args={"url": mixed.site.url}, tasks=["1", "2"])
    records.run_schedules(mixed[writer])

    assert mixed[leader].titles(job_id) == ["1", "2"]
    old_view, new_view = records.read_everything(mixed.old), records.read_everything(mixed.new)
    assert list(records.differences(old_view, new_view)) == []
    for scheduler in (mixed.old, mixed.new):
        assert "ValidationError" not in scheduler.service.log.read_text()


def test_metrics_keep_their_labels(mixed):
    def series(scheduler):
        samples = records.metric_samples(scheduler)
        return {(sample.name, *sorted(sample.labels.items())) for sample in samples}

    mixed.old.items(mixed.old.post("/api/schedules/prices/run")["id"])
    # A busy node's series can drop out for a moment, so today's are read on either side.
    before, offered, after = series(mixed.new), series(mixed.old), series(mixed.new)
    assert ("crawl_schedule_items", ("schedule", "prices")) in offered
    assert offered - before - after == set()


@pytest.mark.parametrize(("egg", "node"), [("old", "new"), ("new", "old")])
def test_a_built_in_egg_keeps_its_own_runtime_on_the_other_versions_node(mixed, egg, node):
    version, scheduler, project = mixed[egg].version, mixed[node], f"built-in-{egg}"
    file = built_in_egg(version, scheduler.service.folder / f"{project}.egg")
    spec = {"project": project, "archive": True}
    with only_node(mixed, node):
        scheduler.crawlctl("deploy", file, "--project", project)
        on_frontier = scheduler.submit("site", args={"url": f"{mixed.site.url}/0"}, **spec)
        plain = scheduler.submit("catalogue", args={"url": mixed.site.url}, **spec)
        on_tasks = scheduler.submit("lookup", args={"url": mixed.site.url}, tasks=TITLES, **spec)

        for job_id in (on_frontier, plain, on_tasks):
            assert scheduler.titles(job_id) == TITLES
            assert {each["node"] for each in scheduler.job(job_id)["attempts"]} == {node}
    assert {item["runtime"] for item in scheduler.items(plain)} == {version.number}


@pytest.mark.parametrize(("recorder", "player"), [("old", "new"), ("new", "old")])
def test_one_version_replays_what_the_other_has_archived(mixed, recorder, player):
    with only_node(mixed, recorder):
        job_id = mixed.new.submit("catalogue", args={"url": mixed.site.url}, archive=True)
        recorded = mixed.new.items(job_id)
    with only_node(mixed, player):
        replay_id = mixed.new.post(f"/api/jobs/{job_id}/replay")["id"]
        replayed = mixed.new.items(replay_id)

    assert mixed.new.titles(replay_id) == TITLES
    assert {item["runtime"] for item in recorded} == {mixed[recorder].version.number}
    assert {item["runtime"] for item in replayed} == {mixed[player].version.number}


class SharedSite(Site):
    """A binary tree of pages that grows until each runtime has fetched a page that the other found.

    It also notes any request that arrives while it is serving another.
    """

    def __init__(self):
        super().__init__("127.0.0.2")
        self.overlaps, self._busy = [], threading.Lock()
        self.handovers = set()
        self._add(0, found_by=None)

    def _add(self, number, found_by):
        self.pages.setdefault(f"/{number}", lambda: self._serve(number, found_by))

    def _serve(self, number, found_by):
        self.opened.wait()
        if self._busy.locked():
            self.overlaps.append(number)
        with self._busy:
            time.sleep(0.02)
        runtime = self.current.headers["Runtime"]
        if found_by not in (None, runtime):
            self.handovers.add((found_by, runtime))
        children = [2 * number + 1, 2 * number + 2] if len(self.handovers) < 2 else []
        for child in children:
            self._add(child, runtime)
        return page(number, *(f"/{child}" for child in children))


def test_workers_of_both_versions_share_a_frontier_and_a_domains_limit(mixed):
    mixed.new.send("PUT", "/api/domains/127.0.0.2", json={"concurrency": 1})
    with closing(SharedSite()) as site:
        with only_node(mixed, "old"):
            job_id = mixed.new.submit("catalogue", args={"url": site.url}, resume=True)
            mixed.new.wait_for(job_id, lambda job: job["attempts"])
        with only_node(mixed, "new"):
            mixed.new.send("PATCH", f"/api/jobs/{job_id}", json={"workers": 2})
            mixed.new.wait_for(job_id, lambda job: len(job["attempts"]) >= 2)
            site.opened.set()
            titles = mixed.new.titles(job_id)

    assert len(site.handovers) == 2
    assert titles == sorted(path.removeprefix("/") for path in site.pages)
    assert site.overlaps == []


def test_the_released_crawlctl_works_with_todays_scheduler(mixed, release):
    def crawlctl(*arguments):
        return mixed.new.crawlctl(*arguments, version=release)

    options = ["--project", "shop", "-a", f"url={mixed.site.url}", "--wait", "--json"]
    job = json.loads(crawlctl("run", "catalogue", *options))

    assert (job["state"], job["items"]) == ("succeeded", PAGES)
    assert job["id"] in crawlctl("jobs", "show", job["id"])
    assert "prices" in crawlctl("schedules")
