import pytest
from OpenSSL import SSL
from scrapy import Request
from scrapy.exceptions import DownloadFailedError
from scrapy.http import HtmlResponse
from twisted.internet.error import ConnectionDone
from twisted.python.failure import Failure
from twisted.web.client import ResponseFailed

from crawlplatform.engines.escalation import (
    MAX_EXCEPTIONAL_PAGES,
    MAX_FUTILE_ESCALATIONS,
    Escalation,
)
from crawlplatform.exceptions import RequestLostError
from crawlplatform.http1 import MalformedReplyError
from crawlplatform.request_state import state_of
from crawlplatform.rules.proxy import Proxy
from crawlplatform.rules.proxy_tier import Tier
from tests.support.runtime import make_context, run

URL = "https://shop.com/page"
PAGE = (200, "<html><body><h1>Kettle</h1><p>A kettle that boils water.</p></body></html>")
EMPTY = (200, '<html><body><div id="app"></div><script src="/app.js"></script></body></html>')
CHALLENGE = (403, "<html><title>Just a moment...</title><body>Checking your browser</body></html>")
FORBIDDEN = (403, "<html><body>This page is for members.</body></html>")
TWO_TIERS = [Proxy(host="a.test", port=1), Proxy(host="b.test", port=1, tier=Tier.RESIDENTIAL)]


def escalation(**options):
    return Escalation(make_context(**{"CRAWL_ENGINE": "auto", **options}))


def fetch(escalation, *replies, **options):
    """Answer one request's tries with these replies, and return the method of each try."""

    async def play():
        result, methods = Request(URL, **options), []
        for status, body in replies:
            assert isinstance(result, Request), "the request ended before its last reply"
            await escalation.choose_method(request := result)
            methods.append(method := state_of(request).method)
            flags = [method.engine]
            response = HtmlResponse(URL, status=status, body=body.encode(), flags=flags)
            result = await escalation.check_response(request, response)
        assert result is response, "the request wants another try"
        return [str(method) for method in methods]

    return run(play())


def test_a_domain_that_needs_javascript_is_learned():
    subject = escalation()

    assert fetch(subject, EMPTY, PAGE) == ["http", "browser"]
    assert fetch(subject, PAGE) == ["browser"]


def test_a_few_exceptional_pages_do_not_move_a_domain_to_the_browser():
    subject = escalation()
    fetch(subject, PAGE)

    for _ in range(MAX_EXCEPTIONAL_PAGES + 1):
        assert fetch(subject, EMPTY, PAGE) == ["http", "browser"]

    assert fetch(subject, PAGE) == ["browser"]


def test_a_probe_that_works_moves_the_domain_back_to_http(monkeypatch):
    monkeypatch.setattr("crawlplatform.engines.learned_methods.PROBE_EVERY_SECONDS", 0)
    subject = escalation()
    fetch(subject, EMPTY, PAGE)

    assert fetch(subject, PAGE) == ["http"]
    assert fetch(subject, EMPTY, PAGE) == ["http", "browser"]


def test_a_block_page_escalates_as_far_as_the_domains_ladder_allows():
    subject = escalation(proxies=TWO_TIERS, rule={"ladder": ["browser", "residential"]})

    methods = fetch(subject, CHALLENGE, CHALLENGE, PAGE)

    assert methods == ["http", "browser", "browser, through a residential proxy"]


def test_with_no_step_left_a_block_page_gets_one_more_try_and_is_then_lost():
    assert fetch(escalation(rule={"ladder": []}), CHALLENGE, PAGE) == ["http", "http"]
    with pytest.raises(RequestLostError, match="blocked by"):
        fetch(escalation(rule={"ladder": []}), CHALLENGE, CHALLENGE)


def test_a_plain_403_stops_being_escalated_once_that_has_not_helped():
    subject = escalation()

    for _ in range(MAX_FUTILE_ESCALATIONS):
        assert fetch(subject, FORBIDDEN, FORBIDDEN) == ["http", "browser"]

    assert fetch(subject, FORBIDDEN) == ["http"]


@pytest.mark.parametrize(
    ("engine", "method", "cause", "goes_to_browser"),
    [
        ("auto", "GET", MalformedReplyError("odd"), True),
        ("auto", "GET", SSL.Error([("SSL routines", "", "unsafe legacy renegotiation")]), True),
        ("auto", "GET", SSL.Error([("SSL routines", "", "wrong version number")]), False),
        ("auto", "GET", ConnectionDone(), False),
        ("auto", "POST", MalformedReplyError("odd"), False),
        ("http", "GET", MalformedReplyError("odd"), False),
    ],
)
def test_an_unreadable_reply_is_tried_once_in_the_browser(engine, method, cause, goes_to_browser):
    subject, request = escalation(CRAWL_ENGINE=engine), Request(f"{URL}.pdf", method=method)
    error = DownloadFailedError()
    error.__cause__ = ResponseFailed([Failure(cause)])

    next_try = subject.check_failure(request, error)

    assert (next_try is not None) is goes_to_browser
    assert state_of(request).method.engine == ("browser" if goes_to_browser else "http")
    assert subject.check_failure(request, error) is None


def test_a_form_and_a_status_that_the_spider_handles_are_not_sent_again():
    assert fetch(escalation(), EMPTY, method="POST") == ["http"]
    assert fetch(escalation(), CHALLENGE, meta={"handle_httpstatus_list": [403]}) == ["http"]
