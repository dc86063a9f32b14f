"""What a job of ``site`` says about an awkward site, on a frontier and as one plain process."""

import pytest

from scheduler.local.eggs import built_in_egg
from tests.support.awkward_sites import CASES, serving
from tests.support.cluster import Cluster

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.add_node("a")
        cluster.api.deploy("crawlplatform", built_in_egg())
        yield cluster


def crawl(api, site, expected, **spec):
    args = {"url": site.url + expected.start, **expected.args}
    return api.submit("site", project="crawlplatform", args=args, **spec)


def check(api, job_id, site, expected):
    job = api.wait(job_id)
    expected.check(site, api.items(job_id))
    assert job["state"] == "succeeded", job["message"]
    if expected.shortfall is not None:
        assert job["complete"] == (not expected.shortfall), job["message"]
        assert expected.shortfall in job["message"]
    if expected.cut is not None:
        assert expected.cut in job["message"]
        assert ("It cut" in job["message"]) == bool(expected.cut), job["message"]


@pytest.mark.parametrize("name", CASES)
def test_the_job_has_the_pages_or_says_why_not(api, name):
    with serving(name) as shared, serving(name) as plain:
        jobs = crawl(api, *shared, resume=True), crawl(api, *plain, resume=False)

        check(api, jobs[0], *shared)
        check(api, jobs[1], *plain)


@pytest.mark.parametrize(
    "name",
    [
        "chain_beyond_the_default_depth",
        "pages_named_like_files",
        "content_types",
        "refreshes",
        "robots_txt_that_moved",
        "sitemap_that_is_gone",
        "session_id_in_the_path",
        "canonical_obeyed",
    ],
)
def test_a_replay_has_the_same_pages_and_verdict(api, name):
    with serving(name) as (site, expected):
        original = api.wait(crawl(api, site, expected, archive=True))

    replay = api.replay(original["id"])

    check(api, replay["id"], site, expected)
