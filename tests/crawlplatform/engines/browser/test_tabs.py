import asyncio
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from scrapy import Request

from crawlplatform.engines.browser import tabs
from crawlplatform.engines.browser.tabs import TabLimiter
from tests.support.runtime import make_context, run, settle


def session(*, silent_for=0, seconds_used=0, has_begun=True):
    return SimpleNamespace(
        has_begun=has_begun,
        throttle=SimpleNamespace(waiting_since=None),
        active_at=time.monotonic() - silent_for,
        seconds_used=seconds_used,
    )


HEALTHY, SILENT, SLOW = {"silent_for": -600}, {"silent_for": 60}, {"seconds_used": 60}


@pytest.fixture(autouse=True)
def _no_project_limit(monkeypatch):
    monkeypatch.setattr(tabs.project_limits, "concurrency", lambda *_: 100)
    monkeypatch.setattr(tabs, "POLL_SECONDS", 0)


async def opened(domains, behaviour, *, spare_memory=True):
    """Ask for a tab for each letter, in a browser for two pages. Return those that get one."""
    limiter, found = TabLimiter(make_context(CRAWL_BROWSER_PAGES=2), lambda: spare_memory), []

    async def load(domain):
        async with limiter.open(Request(f"http://{domain}.example"), domain) as tab:
            found.append(domain)
            await settle()  # every other page has asked by then
            tab.session = session(**behaviour)
            await asyncio.Future()

    async with AsyncExitStack() as stack:
        for domain in domains:
            stack.callback(asyncio.ensure_future(load(domain)).cancel)
        for _ in range(10):
            await settle()
    return "".join(found)


@pytest.mark.parametrize("behaviour", [HEALTHY, SILENT | {"has_begun": False}])
def test_pages_that_are_loading_or_still_opening_keep_to_the_limit(behaviour):
    assert run(opened("abc", behaviour)) == "ab"


@pytest.mark.parametrize("behaviour", [SILENT, SLOW])
def test_stalled_pages_make_room_for_others_up_to_three_times_the_limit(behaviour):
    assert run(opened("abcdefg", behaviour)) == "abcdef"


def test_stalled_pages_make_no_room_while_memory_is_short():
    assert run(opened("abc", SILENT, spare_memory=False)) == "ab"


def test_one_domain_cannot_fill_the_browser():
    assert run(opened("aaaaaa", SILENT)) == "aaaa"


def test_a_domain_without_a_page_goes_first():
    assert sorted(run(opened("aaaaaabc", SILENT))) == list("aabc")
