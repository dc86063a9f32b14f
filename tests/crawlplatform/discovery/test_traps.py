"""Crawls generated sites in memory. tests/support/awkward_sites.py has an example of each trap."""

from collections import deque

from hypothesis import given
from hypothesis import strategies as st
from scrapy.http import Response

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.traps import NO_TRAIL, TrapDetector

SITE = "https://example.com"


def crawl(answer, extract=""):
    """Return the paths that give an item, and whether a link was cut on a guess."""
    detector, queue, seen = TrapDetector(), deque([(f"{SITE}/", NO_TRAIL)]), {f"{SITE}/"}
    kept, guessed = set(), False
    while queue:
        url, trail = queue.popleft()
        body = answer(path := url.removeprefix(SITE)).encode()
        response = Response(url, body=body, headers={"Content-Type": "text/html; charset=utf-8"})
        page = FetchedPage(response, extract)
        links = dict.fromkeys(map(page.resolve, page.navigation.links))
        found = detector.inspect(page, [each for each in links if each not in seen], trail)
        kept |= set() if found.is_copy else {path}
        guessed |= bool(found.cut) or found.was_misjudged
        seen |= found.follow.keys()
        queue += found.follow.items()
        assert len(seen) < 2000, "the crawl does not end"
    return kept, guessed


def html(text, hrefs):
    return f"<p>{text}</p>" + "".join(f'<a href="{href}"></a>' for href in hrefs)


folders = st.lists(st.sampled_from(["a/", "b/", "1/"]), max_size=5).map("".join)


@given(st.sets(folders, max_size=12), st.booleans())
def test_a_site_of_distinct_pages_is_crawled_whole_or_reported(deepest, relative):
    paths = {"/" + each[:end] for each in deepest | {""} for end in range(0, len(each) + 1, 2)}

    def answer(path):
        children = sorted(each for each in paths if each[:-2] == path)
        return html(path, [each[-2:] if relative else each for each in children])

    kept, guessed = crawl(answer)

    assert guessed or kept == paths


hrefs = st.sampled_from(["a/", "b/", "a/b", "../c/d/", "x.html", "./e/", "?q=1"])


@given(st.lists(hrefs, min_size=1, max_size=4), st.booleans())
def test_a_site_that_answers_every_path_is_left_soon(links, shows_path):
    kept, _ = crawl(lambda path: html(path if shows_path else "Welcome", links))

    assert len(kept) < 200


def test_variants_that_look_the_same_are_not_copies():
    prices = {"/p?variant=40000000000001": "10.00", "/p?variant=40000000000002": "12.00"}

    def answer(path):
        offer = f'{{"price": "{prices.get(path)}", "priceCurrency": "EUR"}}'
        data = f'{{"@type": "Product", "name": "Kettle", "offers": {offer}}}'
        script = f'<script type="application/ld+json">{data}</script><h1>Kettle</h1>'
        return script if path in prices else html("Home", prices)

    assert crawl(answer, "product") == ({"/", *prices}, False)
