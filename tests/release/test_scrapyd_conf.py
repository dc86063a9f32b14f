import re

import pytest

from tests.release.processes import MixedCluster
from tests.release.versions import TODAY
from tests.support.cluster import Service
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]


def test_the_releases_scrapyd_conf_starts_todays_node(release, tmp_path):
    conf = (release.source / "deploy/scrapyd.conf").read_text()
    conf = re.sub(r"# (node_name|labels|reserve) =", r"\1 =", conf).replace("= 6801", "= 0")
    (tmp_path / "scrapyd.conf").write_text(conf)
    with MixedCluster(tmp_path) as cluster:
        scheduler = cluster.start_scheduler(TODAY)
        token = scheduler.post("/api/tokens", name="scrapyd", role="node")["token"]
        env = cluster.env | {"CRAWL_URL": scheduler.url, "CRAWL_TOKEN": token}

        scrapyd = Service("scrapyd", [TODAY.python.with_name("scrapyd")], env, tmp_path)
        (node,) = until(lambda: scheduler.list("/api/nodes"), "the node to join")
        scrapyd.stop()

    assert (node["name"], node["slots"], sorted(node["labels"])) == ("node-1", 4, ["browser", "eu"])
    assert node["id"] == (tmp_path / "crawl-node/node-id").read_text().strip()
