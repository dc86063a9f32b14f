"""The proxies page, in Chromium, against what the API, crawlctl and the metrics say."""

import pytest
from playwright.sync_api import expect

from scheduler.policy.units import show_size
from tests.support.cluster import Cluster
from tests.support.ports import spare_port
from tests.support.proxies import dead_proxies, parse, real_proxy
from tests.support.sites import Reply
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("testbed")
        yield cluster


def row_of(tab, url):
    return tab.locator(f"[id='proxy:{parse(url).id}']")


def metrics(api):
    return api.send("GET", "/metrics").data.decode()


def test_dead_proxies_show_their_cause_everywhere_and_are_removed_together(cluster, api, tab):
    with dead_proxies() as dead, real_proxy("socks5") as good:
        api.use_proxies(good.url, *dead)
        tab.goto("/proxies")

        for url, fault in dead.items():
            expect(row_of(tab, url)).not_to_contain_text("%")
            expect(row_of(tab, url)).to_contain_text(fault, ignore_case=True)
            expect(row_of(tab, url).locator(".badge")).to_have_text("down")
        expect(row_of(tab, good.url).locator(".badge")).to_have_text("healthy")
        faults = {parse(url).id: fault for url, fault in dead.items()}
        listed = api.get("/api/proxies", health="down")["results"]
        assert {each["id"]: each["standing"]["fault"] for each in listed} == faults
        counts = {"down": 5, "failing": 0, "unchecked": 0, "healthy": 1}
        assert api.get("/api/proxies/summary")["health"] == counts
        printed = cluster.crawlctl("proxies", "--health", "down")
        rows = printed.stdout.splitlines()[1:]
        assert [faults[row.split()[0]] in row and "%" not in row for row in rows] == [True] * 5
        assert printed.stderr == "6 in the pool: 5 down, 1 healthy.\n"
        assert 'crawl_proxies{health="failing",tier="datacenter"} 5.0' in metrics(api)

        tab.get_by_role("link", name="Down 5").click()
        expect(tab.locator("#list tbody tr")).to_have_count(5)
        tab.get_by_role("link", name="Remove all that are down").click()
        expect(tab.locator("h1")).to_contain_text("5 of 6")
        tab.get_by_role("button", name="Remove all that are down").click()
        expect(tab.locator("body")).to_contain_text("Removed 5 that were down.")

        row_of(tab, good.url).get_by_role("link", name="Remove").click()
        expect(tab.locator("main")).to_contain_text("This leaves the pool empty.")


def test_crawlctl_changes_a_tier_only_if_told_to_and_removes_what_is_down(cluster, api, tmp_path):
    def add(*options):
        return cluster.crawlctl("proxies", "add", file, *options).stdout

    (file := tmp_path / "list").write_text(f"127.0.0.1:{spare_port()}")
    api.use_proxies(f"{file.read_text()} tier=residential rate=2/s")
    assert "0 changed, 1 unchanged" in add()
    assert "1 changed, 0 unchanged" in add("--tier", "datacenter")
    until(lambda: api.get("/api/proxies", health="down")["results"])

    done = cluster.crawlctl("proxies", "prune")

    assert (done.stdout, api.all("/api/proxies")) == ("Removed 1.\n", [])
    assert done.stderr.startswith("The pool is now empty.")


def test_a_list_that_is_pasted_again_keeps_its_tier_and_shows_no_secret(api, tab):
    gateway = f"127.0.0.1:{spare_port()}"
    lines = [f"acme-session-{number}:hush@{gateway}" for number in (17, 18)]
    api.use_proxies(*(f"{line} tier=residential rate=2/s" for line in lines))
    tab.goto("/proxies")
    tab.get_by_text("Add proxies").click()

    tab.get_by_label("One on each line").fill(f"{lines[0]}\n{lines[1]} label=<b>berlin")
    tab.get_by_role("button", name="Add").click()

    expect(tab.locator("body")).to_contain_text("Read 2: 0 added, 1 changed, 1 unchanged")
    expect(row_of(tab, lines[0])).to_contain_text("…17")
    expect(row_of(tab, lines[1])).to_contain_text("<b>berlin")
    expect(row_of(tab, lines[1])).to_contain_text("residential, 2/s")
    assert [word for word in ("hush", "acme") if word in tab.content()] == []
    tab.goto("/proxies?search=berlin")
    expect(tab.locator("#list tbody tr")).to_have_count(1)


def test_bytes_are_shown_by_tier_and_by_job(cluster, api, tab, site):
    site.fill(3, Reply("x" * 500_000))
    with real_proxy("socks5") as proxy:
        api.use_proxies(f"{proxy.url} tier=residential")

        job = api.finish("many", args={"sites": site.url, "count": 3})

        size = job["stats"]["crawl/proxy_bytes/residential"]
        assert size == pytest.approx(proxy.bytes_seen(), rel=0.01)
    summary = api.get("/api/proxies/summary")
    assert [each["bytes"] for each in summary["tiers"]] == [0, size]
    assert summary["jobs"][0]["bytes"] == {"datacenter": 0, "residential": size}
    samples = dict(line.rsplit(" ", 1) for line in metrics(api).splitlines())
    assert float(samples['crawl_proxy_bytes_total{tier="residential"}']) == size
    labels = f'job_id="{job["id"]}",spider="many",tier="residential"'
    assert float(samples[f"crawl_job_proxy_bytes{{{labels}}}"]) == size
    printed = cluster.crawlctl("proxies", "traffic").stdout.split()
    assert printed[-4:] == [job["id"], "many", "0B", show_size(size)]
    tab.goto("/proxies")
    expect(tab.locator("#traffic dl")).to_contain_text(f"{show_size(size)} in all")
    expect(tab.locator(f"[id='job:{job['id']}']")).to_contain_text(show_size(size))
    tab.get_by_role("link", name="many").click()
    expect(tab.locator("#facts")).to_contain_text(f"Residential proxies{show_size(size)}")
    assert f"{show_size(size)} residential" in cluster.crawlctl("jobs", "show", job["id"]).stdout
