import pytest

from tests.projects import standalone_spiders
from tests.support.runtime import run_spider

pytestmark = [pytest.mark.servers, pytest.mark.long]


def test_a_local_crawl_with_jobdir_resumes_the_requests_that_were_waiting(site, tmp_path):
    site.fill(10)

    def crawl(rate, **settings):
        settings |= {"JOBDIR": "state", "CRAWL_DOMAINS": {"*": {"rate": rate}}}
        path, args = standalone_spiders.__file__, {"site": site.url}
        return run_spider(path, "Pages", tmp_path, args=args, settings=settings)

    first, second = crawl("2/s", CLOSESPIDER_ITEMCOUNT=2), crawl("100/s")

    assert len(first) < 10
    assert sorted(item["url"] for item in first + second) == [f"{site.url}/{n}" for n in range(10)]
