import asyncio

from scrapy import Request

from crawlplatform.engines.browser.suspects import Suspects
from tests.support.runtime import make_context, run, settle


def test_a_domain_is_a_suspect_after_two_overloads_in_a_row():
    suspects = Suspects(make_context().waiting)

    for domain in "aabcb":
        suspects.record_overload(domain)
        suspects.clear("b")

    assert [domain for domain in "abc" if domain in suspects] == ["a"]


def test_suspects_take_turns_and_a_cleared_domain_stops_waiting():
    async def scenario():
        suspects, turns = Suspects(make_context().waiting), []

        async def load(domain):
            async with suspects.isolate(Request("http://example.com"), domain) as is_suspect:
                turns.append((domain, is_suspect))
                if is_suspect:
                    await asyncio.Future()

        for domain in "aabb":
            suspects.record_overload(domain)
        first, second, _ = (asyncio.ensure_future(load(domain)) for domain in "abc")
        await settle()
        suspects.clear("b")
        await second
        first.cancel()
        return turns

    assert run(scenario()) == [("a", True), ("c", False), ("b", False)]
