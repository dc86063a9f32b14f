import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request

from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.redaction import redact_headers, redact_url

URL = "https://shop.test/p"


@pytest.mark.parametrize(
    "url",
    [
        "https://user:hunter2@shop.test/",
        *(f"{URL}?q=1&{name}=hunter2" for name in ("api_key", "accessToken", "password", "sig")),
        f"{URL};jsessionid=hunter2",
        f"{URL}?code=4hunter2abcdefgh123",
        f"{URL}?next=%2Fx%3Faccess_token%3Dhunter2",
    ],
)
def test_credentials_are_removed_from_a_url(url):
    assert "hunter2" not in redact_url(url)


def test_ordinary_parameters_and_headers_stay():
    url = f"{URL}?keyword=tea&author=me&passengers=2&key=blue-kettle&code=SW1A"
    headers = [("Set-Cookie", "a=b"), ("X-Auth-Token", "hunter2"), ("Link", url)]

    [(_, token), link] = redact_headers(headers)

    assert (link, "hunter2" in token) == (("Link", url), False)


@given(st.lists(st.sampled_from([*"?&=;#a", "token", "password", "key"])).map("".join))
def test_redacting_twice_changes_nothing(rest):
    assert redact_url(redact_url(URL + rest)) == redact_url(URL + rest)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"url": f"{URL}?a=1&b=2"}, {"url": f"{URL}?b=2&a=1"}, True),
        ({"body": "user=a&password=old"}, {"body": "user=a&password=new"}, True),
        ({"url": f"{URL}?page_token=1"}, {"url": f"{URL}?page_token=2"}, False),
        ({"headers": {"X-Store": "1"}}, {"headers": {"X-Store": "2"}}, False),
        ({"headers": {"X-Token": "1"}}, {"headers": {"X-Token": "2"}}, True),
        ({"url": f"{URL}?pass=day"}, {"url": f"{URL}?pass=week"}, False),
        ({"body": "page=1"}, {"body": "page=2"}, False),
        ({"cookies": {"store": "1"}}, {"cookies": {"store": "2"}}, False),
        ({"meta": {"cookiejar": 1}}, {"meta": {"cookiejar": 2}}, False),
    ],
)
def test_only_differences_that_can_change_the_page_change_the_key(one, other, same):
    first, second = (RequestIdentity.of(Request(**{"url": URL} | each)) for each in (one, other))

    assert (first.key == second.key) == same
