from collections import Counter

import pytest
from scrapy import Request
from scrapy.http import HtmlResponse

from crawlplatform.engines.escalation import Escalation
from crawlplatform.middlewares.request_state import RequestStateMiddleware
from crawlplatform.request_state import state_of, try_again
from tests.projects import standalone_spiders
from tests.support.runtime import make_context, run, run_spider
from tests.support.sites import Reply, page

URL = "https://a.com/list"
CHALLENGE = "<html><title>Just a moment...</title><body>Checking your browser</body></html>"


def test_another_try_keeps_the_state_and_a_child_with_the_same_url_does_not():
    middleware = RequestStateMiddleware(make_context().crawler)
    first = Request(URL)
    middleware.process_request(first)
    state_of(first).block_pages = 1

    middleware.process_request(second := try_again(first))
    assert state_of(second).block_pages == 1

    middleware.process_response(second, HtmlResponse(URL))
    middleware.process_request(child := Request(URL, meta=first.meta))
    assert (state_of(child).block_pages, second.meta) == (0, {})


@pytest.mark.parametrize("own", [{}, {"dont_cache": True}])
def test_a_child_does_not_inherit_the_cache_bypass_of_a_browser_request(own):
    context, request = make_context(CRAWL_ENGINE="browser"), Request(URL, meta=own)
    run(Escalation(context).choose_method(request))
    assert request.meta["dont_cache"]

    RequestStateMiddleware(context.crawler).process_response(request, HtmlResponse(URL))

    assert request.meta.get("dont_cache") == own.get("dont_cache")


@pytest.mark.servers
@pytest.mark.long
def test_post_paging_with_the_parents_meta_survives_a_block_page_on_two_pages(site, tmp_path):
    tries = Counter()

    def answer():
        tries[number := int(site.current.body)] += 1
        return Reply(CHALLENGE, 403) if number in (2, 4) and tries[number] == 1 else page(number)

    site.pages["/list"] = answer

    items = run_spider(
        standalone_spiders.__file__,
        "PostPaging",
        tmp_path,
        args={"url": f"{site.url}/list"},
        settings={"CRAWL_DOMAINS": {"*": {"rate": "100/s"}}},
    )

    assert [item["page"] for item in items] == [1, 2, 3, 4, 5]
    assert tries == {1: 1, 2: 2, 3: 1, 4: 2, 5: 1}
