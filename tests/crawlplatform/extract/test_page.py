import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.extract.page import describe_page

URL = "https://example.com/shop/item?x=1"


def describe(body, content_type="text/html"):
    return describe_page(URL, content_type, body.encode() if isinstance(body, str) else body)


def test_urls_are_resolved_against_the_base_and_deduplicated():
    found = describe("""
        <base href="/static/"><svg><title>No</title></svg><title> A\n title </title>
        <meta NAME="Description" content="About it"><link rel="Shortcut Icon" href="i.png">
        <link rel="preload stylesheet" href="//cdn.example.com/a.css"><link rel=preload href=no.css>
        <script src=" a.js "></script><script src="a.js"></script>
        <script src="javascript:x"></script>
        <img src="data:image/gif;base64,AA" data-src="lazy.jpg"><img src="http://[broken">
        <picture><source srcset="w_1,h_2/a.webp 1x,b.webp 2x, c.webp, data:x;base64,AA 3x">
        </picture><video><source src="film.mp4"></video>
    """)

    static = "https://example.com/static/"
    assert found == {
        "content_type": "text/html",
        "is_html": True,
        "title": "A title",
        "description": "About it",
        "favicon": f"{static}i.png",
        "scripts": [f"{static}a.js"],
        "stylesheets": ["https://cdn.example.com/a.css"],
        "images": [static + name for name in ("lazy.jpg", "w_1,h_2/a.webp", "b.webp", "c.webp")],
    }


def test_the_default_favicon_ignores_the_base_url():
    found = describe('<base href="https://cdn.example.com/"><link rel="apple-touch-icon" href="a">')

    assert found["favicon"] == "https://example.com/favicon.ico"


@pytest.mark.parametrize(
    ("title", "encoding", "header", "meta"),
    [
        ("Crème brûlée €", "cp1252", "; charset=ISO-8859-1", ""),
        ("Crème brûlée", "cp1252", "", ""),
        ("Blue kettle, only £12.99, delivered", "cp1252", "", ""),
        ("日本語のページ", "shift_jis", "", '<meta charset="Shift_JIS">'),
        ("Новости и погода на сегодня в городе", "cp1251", "", ""),
        ("Grüße", "utf-16", "", ""),
        ("Grüße", "utf-8", "", '<?xml version="1.0" encoding="utf-8"?>'),
    ],
)
def test_legacy_encodings_come_out_intact(title, encoding, header, meta):
    body = f"{meta}<title>{title}</title>".encode(encoding)

    assert describe(body, f"text/html{header}")["title"] == title


def test_a_body_that_is_not_html_is_reported_as_such():
    found = describe("%PDF <title>No</title>", "application/pdf")

    assert (found["is_html"], found["content_type"]) == (False, "application/pdf")
    assert (found["title"], found["favicon"], found["images"]) == (None, None, [])
    assert describe("<!DOCTYPE html><title>Yes</title>", "")["title"] == "Yes"


@given(
    st.lists(
        st.sampled_from(
            [b"<img srcset='", b"<base href=", b"//[", b", ", b"'>", b"\xff", b"\0", b"a"]
        )
    )
)
def test_any_markup_gives_only_http_urls(pieces):
    assert all(url.startswith("https://") for url in describe(b"".join(pieces))["images"])


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Městský úřad přijímá žádosti každou středu", "cp1250"),
        ("Urząd miasta przyjmuje wnioski w środę", "cp1250"),
        ("Příliš žluťoučký kůň", "utf-8"),
    ],
)
def test_an_undeclared_encoding_is_detected_wherever_its_first_letter_is(title, encoding):
    body = f"<script>{'var a = 1; ' * 30_000}</script><title>{title}</title>".encode(encoding)

    assert describe(body)["title"] == title
