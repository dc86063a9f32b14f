"""A site changes its markup, and its schedule comes back without an edit to the spider."""

import json
import secrets
import shutil
import subprocess
from contextlib import closing
from urllib.request import urlopen

import pytest

from crawlplatform.errors import ConflictError
from demo.catalogue import PRODUCTS
from demo.shop import Shop
from tests.support.cluster import ROOT, Cluster, run
from tests.support.receiver import Receiver
from tests.support.waiting import until
from tests.support.winery import WINES, Winery

pytestmark = [pytest.mark.servers, pytest.mark.long]

PROJECT = ROOT / "tests" / "projects" / "winery"


@pytest.fixture(scope="module")
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis, receiver):
    env = {"CRAWL_REDIS_URL": redis.url, "CRAWL_ALERT_URLS": receiver.hook}
    with Cluster(tmp_path_factory.mktemp("cluster"), **env) as cluster:
        yield cluster.with_node_and_projects()


@pytest.fixture
def winery():
    with closing(Winery()) as site:
        yield site


class Schedule:
    """A schedule whose windows come only when the test asks for one."""

    def __init__(self, cluster, **spec):
        self.cluster, self.api, self.name = cluster, cluster.api, f"s-{secrets.token_hex(4)}"
        spec = {"every": "2s", "paused": True, "archive": True, "retries": 0} | spec
        self.api.call("PUT", f"/api/schedules/{self.name}", spec)

    def own_jobs(self):
        jobs = self.api.all("/api/jobs", schedule=self.name)[::-1]
        return [each for each in jobs if not each["replay_of"]]

    def window(self, state):
        before = len(self.own_jobs())
        self.api.call("POST", f"/api/schedules/{self.name}/resume")
        until(lambda: len(self.own_jobs()) > before)
        self.api.call("POST", f"/api/schedules/{self.name}/pause")
        job = [self.api.wait(each["id"]) for each in self.own_jobs()][before]
        assert job["state"] == state, job["message"]
        return job

    def repair(self, job):
        path = f"/api/jobs/{job['id']}/repair"
        self.api.wait(self.api.get(path)["id"])
        return self.api.get(path)

    def refill(self, job):
        def window():
            found = self.api.all(f"/api/coverage/{self.name}", outcome="complete")
            return next((each for each in found if each["planned_at"] == job["planned_at"]), None)

        return until(window, "the refill")


@pytest.fixture
def project(cluster, winery, tmp_path):
    """A checkout of the winery's project, deployed under a name of its own."""

    class Project:
        name, ledger = f"p{secrets.token_hex(4)}", tmp_path / "ledger"
        folder = shutil.copytree(PROJECT, tmp_path / "checkout")

        def deploy(self):
            done = cluster.crawlctl("deploy", self.folder, "--project", self.name)
            assert done.returncode == 0, done.stderr
            return done.stdout + done.stderr

        def schedule(self, spider, **spec):
            own = {"args": {"url": f"{winery.url}/"}, "settings": {"LEDGER": str(self.ledger)}}
            return Schedule(cluster, project=self.name, spider=spider, **own, **spec)

    Project().deploy()
    return Project()


def replacements(repair):
    return {each["old"]: each["new"] for each in repair["selectors"]}


def assert_all_wines(items, winery):
    wines = {f"{winery.url}/wine/{number}": winery.wine(number) for number in range(WINES)}
    assert {
        item["url"]: {name: item.get(name) for name in winery.wine(0)} for item in items
    } == wines


def test_item_loaders_are_repaired_unasked_and_the_diff_makes_it_last(
    cluster, api, project, winery, receiver, tmp_path
):
    schedule = project.schedule("wines", key="url", repair="apply")
    schedule.window("succeeded")
    winery.wine_look, winery.week = "new", 1
    failed = schedule.window("failed")
    hits = len(winery.hits)

    repair = schedule.repair(failed)

    assert (repair["state"], repair["applied"]) == ("verified", True), repair["message"]
    assert replacements(repair) == {
        "h1.wine-name::text": "h1::text",
        '//span[@class="price"]/text()': '//*[@class="amount"]/text()',
        "img.bottle::attr(src)": "img[data-src]::attr(data-src)",
        "table.facts": ".details",
        './/td[@class="region"]/text()': (
            './/dt[contains(., "Region")]/following-sibling::dd[1]/text()'
        ),
    }
    source = (PROJECT / "winery" / "spiders.py").read_text().splitlines()
    assert all(each["old"] in source[each["line"] - 1] for each in repair["selectors"])
    evidence = "price is filled in 24 of 24 items, and equals the last good value in 21."
    assert evidence in repair["evidence"]
    assert api.call("POST", f"/api/jobs/{failed['id']}/repair")["id"] == repair["id"]
    assert repair["id"] not in [each["id"] for each in api.all("/api/jobs", schedule=schedule.name)]
    assert receiver.wait("open", kind="repair", subject=schedule.name)["title"].endswith("a repair")

    # The lost window comes back from the archive, and the repair has touched nothing of the user's.
    window = schedule.refill(failed)
    assert window["repair"] == api.job(window["job"])["repair"] == repair["id"]
    assert_all_wines(api.items(window["job"]), winery)
    assert len(winery.hits) == hits
    writers = {line.split()[0] for line in project.ledger.read_text().splitlines()}
    assert writers == {each["id"] for each in api.all("/api/jobs", schedule=schedule.name)}

    winery.week = 2
    live = schedule.window("succeeded")
    assert live["message"].endswith(f"It ran on the repair {repair['id']}.")
    assert_all_wines(api.items(live["id"]), winery)

    # A deploy without the diff is told, and one with it needs no repair.
    assert "still has the selector 'table.facts'" in project.deploy()
    assert not api.get(f"/api/schedules/{schedule.name}/repair")["applied"]
    printed = cluster.crawlctl("repair", schedule.name).stdout
    subprocess.run(["git", "apply"], input=printed, text=True, cwd=project.folder, check=True)
    assert "still has" not in project.deploy()
    assert schedule.window("succeeded")["repair"] is None
    arguments = ["-a", f"url={winery.url}/", "-s", f"LEDGER={project.ledger}", "-O", "out.json"]
    run("scrapy", "crawl", "wines", *arguments, cwd=project.folder)
    assert_all_wines(json.loads((project.folder / "out.json").read_text()), winery)


@pytest.mark.parametrize(
    ("spider", "links"),
    [
        ("wines", {"a.wine": ".tile-title a", "li.next a": ".more a"}),
        ("rules", {"li.next": ".more"}),
    ],
)
def test_a_live_job_finishes_a_repair_whose_pages_the_archive_lacks(
    api, project, winery, spider, links
):
    schedule = project.schedule(spider, repair="apply", checks={"min_items": 20}, workers=2)
    schedule.window("succeeded")
    winery.list_look = "new"

    first = schedule.repair(schedule.window("failed"))

    assert (first["state"], replacements(first)) == ("unfinished", links), first["message"]
    assert "The archive lacks" in first["message"]

    winery.wine_look = "new"
    second = schedule.repair(failed := schedule.window("failed"))

    assert second["state"] == "verified", second["message"]
    assert links.items() < replacements(second).items()
    assert all(each["is_in_diff"] for each in second["selectors"])
    assert_all_wines(api.items(schedule.refill(failed)["job"]), winery)


def test_a_task_spider_is_repaired_and_an_undone_repair_stays_undone(cluster, api, project, winery):
    schedule = project.schedule("ids", tasks=list(map(str, range(WINES))), repair="apply")
    schedule.window("succeeded")
    winery.wine_look = "new"
    failed = schedule.window("failed")
    repair = schedule.repair(failed)
    assert repair["applied"], repair["message"]
    assert_all_wines(api.items(schedule.refill(failed)["job"]), winery)

    assert "It has been undone." in cluster.crawlctl("repair", failed["id"], "--undo").stdout

    again = schedule.repair(schedule.window("failed"))
    assert (again["state"], again["applied"]) == ("verified", False)


def test_an_outage_page_is_not_a_redesign(api, project, winery):
    schedule = project.schedule("wines", repair="apply")
    schedule.window("succeeded")
    winery.is_down = True

    repair = schedule.repair(failed := schedule.window("failed"))

    assert (repair["state"], repair["selectors"], repair["diff"]) == ("no_redesign", [], "")
    with pytest.raises(ConflictError, match="it is not verified"):
        api.call("POST", f"/api/jobs/{failed['id']}/repair/apply")


def test_the_practice_shop_comes_back_with_one_command(cluster, api):
    with Shop(0, clock=lambda: 60 * minute) as shop:
        minute = 0
        shop.open()
        schedule = Schedule(cluster, spider="shop", args={"url": shop.url}, key="sku")
        schedule.window("succeeded")
        urlopen(f"{shop.url}/staff/redesign").close()
        failed = {}
        for minute in (1, 2):
            failed[minute] = schedule.window("failed")
        shop.shutdown()

    repair = schedule.repair(failed[2])
    assert repair["verified"], repair["message"]
    assert (repair["failed_job"], repair["applied"]) == (failed[1]["id"], False)
    assert replacements(repair) == {
        "article.product": ".tile",
        ".price": ".offer-now",
        ".stock": ".availability",
        "h2 a": "a",
        ".category": ".tile-department",
        ".brand": ".tile-maker",
    }
    done = cluster.crawlctl("repair", schedule.name, "--apply")

    assert "runs on it until the next deploy" in done.stdout, done.stderr
    for minute, job in failed.items():
        prices = {each["sku"]: each["price"] for each in api.items(schedule.refill(job)["job"])}
        assert prices == {each.sku: str(each.price(minute)) for each in PRODUCTS}
