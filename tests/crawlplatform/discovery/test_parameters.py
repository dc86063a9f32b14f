import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request
from scrapy.utils.request import fingerprint

from crawlplatform.discovery.parameters import page_address, page_fingerprint, without_tracking

SITE, TOKEN = "https://example.com", "0f3a9c1d5e7b2a4c6d8e0f1a3b5c7d9e"


@pytest.mark.parametrize(
    ("written", "address"),
    [
        ("/a;jsessionid=A1.node-2?x=1#top", "/a?x=1"),
        ("/a;JSESSIONID=1;lang=de/b", "/a;lang=de/b"),
        ("/a?x=1;jsessionid=A1", "/a?x=1"),
        ("/a?PHPSESSID=abc&x=1", "/a?x=1"),
        ("/a?x=1&amp;osCsid=abc", "/a?x=1"),
        ("/a.cfm?CFID=12&CFTOKEN=34", "/a.cfm"),
        (f"/viewtopic.php?t=7&sid={TOKEN}", "/viewtopic.php?t=7"),
        ("/a?sessionId=6f1c2a9e-55b1-4c1e-9d57-0a1b2c3d4e5f", "/a"),
        (f"/a?session_id={TOKEN}", "/a"),
        ("/(S(lit3py55t21z5v55vlm25s55))/a.aspx", "/a.aspx"),
        ("/app/(X(1)S(lit3py55t21z5v55vlm25s55))/a.aspx", "/app/a.aspx"),
        ("/a?utm_source=x&id=1&gclid=y&_ga=2.1", "/a?id=1"),
    ],
)
def test_a_pages_address_has_nothing_about_the_visitor(written, address):
    assert page_address(SITE + written) == SITE + address


@pytest.mark.parametrize(
    "path",
    [
        "/story?sid=20240105",
        "/talks?session=2024-spring-regular-session",
        "/?s=samsunggalaxys21ultra5g",
        "/a?utm_source=x;id=1",
        "/a?ref=main&utm=1&autm_source=2",
        "/wiki/(a)/b;c?",
    ],
)
def test_a_parameter_that_may_choose_the_page_is_kept(path):
    assert page_address(SITE + path) == SITE + path


def test_a_request_keeps_its_session_id_but_no_tracking():
    url = f"{SITE}/a;jsessionid=1?sid={TOKEN}"

    assert without_tracking(f"{url}&utm_medium=mail") == url


ordinary = st.lists(st.sampled_from(["a=1", "b=%20", "sid=7", "flag", "c=x;y"]), unique=True)
noise = st.lists(st.sampled_from(["utm_term=a", "fbclid=b", "PHPSESSID=c", f"sid={TOKEN}"]))


@given(st.data(), ordinary, noise)
def test_the_fingerprint_is_scrapys_for_the_url_without_the_noise(data, kept, added):
    mixed = data.draw(st.permutations(kept + added))

    ours = page_fingerprint(Request(f"{SITE}/p?{'&'.join(mixed)}"))

    assert ours == fingerprint(Request(f"{SITE}/p?{'&'.join(kept)}"))
