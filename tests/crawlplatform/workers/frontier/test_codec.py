from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import FormRequest, Request, Spider
from scrapy.http import JsonRequest
from scrapy_playwright.page import PageMethod

from crawlplatform.errors import InvalidError
from crawlplatform.spiders.shop import Product
from crawlplatform.workers.frontier.codec import decode_request, encode_request

URL = "https://example.com/?a=1"


class Example(Spider):
    name = "example"

    def detail(self, response):
        pass


SPIDER = Example()

keys = st.text(max_size=3) | st.just("$") | st.integers() | st.binary(max_size=3)
leaves = (
    keys | st.none() | st.booleans() | st.decimals(allow_nan=False) | st.dates() | st.datetimes()
)
values = st.recursive(
    leaves | st.sets(keys),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=8,
)


def round_trip(request):
    return decode_request(encode_request(request, SPIDER), SPIDER)


@pytest.mark.parametrize(
    "request_",
    [
        Request(URL),
        Request(URL, meta={"download_slot": "mine"}),
        Request(URL, SPIDER.detail, errback=SPIDER.detail, priority=-3, dont_filter=True),
        Request(URL, headers={"X-Raw": [b"\xff", "two"]}, cookies={"a": "b"}, flags=["f"]),
        FormRequest(URL, formdata={"q": "crème"}, encoding="latin-1"),
        JsonRequest(URL, data={"a": [1]}),
        Request(URL, cb_kwargs={"item": Product("s", "n", URL, "c", 1, "USD", in_stock=False)}),
    ],
)
def test_a_request_comes_back_the_same(request_):
    copy = round_trip(request_)

    assert type(copy) is type(request_)
    assert copy.to_dict(spider=SPIDER) == request_.to_dict(spider=SPIDER)


@given(values)
def test_what_spiders_carry_in_meta_comes_back_the_same(value):
    assert round_trip(Request(URL, meta={"value": value})).meta == {"value": value}


def test_a_page_method_travels():
    sent = Request(URL, meta={"steps": [PageMethod("click", "a", timeout=5)]})

    [step] = round_trip(sent).meta["steps"]

    assert (step.method, step.args, step.kwargs) == ("click", ("a",), {"timeout": 5})


def test_what_cannot_travel_is_named():
    @dataclass
    class Local:
        pass

    for options, words in [
        ({"callback": lambda response: None}, "its callback, <lambda>"),
        ({"meta": {"a": [object()]}}, "its meta cannot .* holds a object"),
        ({"cb_kwargs": {"a": Local()}}, "Local, which is not at the top of a module"),
    ]:
        with pytest.raises(InvalidError, match=words):
            encode_request(Request(URL, **options), SPIDER)


def test_a_payload_cannot_make_anything_but_an_item():
    payload = '{"url": "http://a/", "meta": {"a": {"$": ["item", ["builtins.print", {}]]}}}'

    with pytest.raises(TypeError, match="not a class of items"):
        decode_request(payload, SPIDER)
