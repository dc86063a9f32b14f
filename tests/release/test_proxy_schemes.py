"""A released runtime never connects directly, nor sends a login, for a proxy that it cannot use."""

import pytest

from tests.release.eggs import built_in_egg
from tests.release.processes import MixedCluster
from tests.release.versions import TODAY
from tests.support.proxies import real_proxy
from tests.support.sites import page

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def scheduler(release, tmp_path_factory):
    """Today's scheduler, with a released node and the built-in egg of each version."""
    folder = tmp_path_factory.mktemp("mixed")
    with MixedCluster(folder) as cluster:
        scheduler = cluster.start_scheduler(TODAY)
        cluster.start_node(release, "old", scheduler)
        for name, version in (("old", release), ("new", TODAY)):
            egg = built_in_egg(version, folder / f"{name}.egg")
            scheduler.crawlctl("deploy", egg, "--project", name)
        yield scheduler


def wait_until_it_waits(scheduler, job_id):
    scheduler.wait_for(job_id, lambda job: "no-usable-proxy" in job["message"])


def test_only_todays_runtime_uses_a_socks_proxy_and_an_older_one_waits(scheduler, site):
    site.pages["/"] = page("reached")
    with real_proxy("socks5") as socks, real_proxy("http", 2) as http:
        scheduler.post("/api/proxies", text=socks.url)

        old = scheduler.submit("site", project="old", args={"url": site.url})
        wait_until_it_waits(scheduler, old)
        assert (site.hits, socks.bytes_seen()) == ([], 0)

        new = scheduler.submit("site", project="new", args={"url": site.url})
        assert (scheduler.titles(new), set(site.peers)) == (["reached"], {socks.exit})

        [proxy] = scheduler.list("/api/proxies")
        scheduler.send("DELETE", f"/api/proxies/{proxy['id']}")
        scheduler.post("/api/proxies", text=http.url)
        assert (scheduler.titles(old), set(site.peers)) == (["reached"], {socks.exit, http.exit})
