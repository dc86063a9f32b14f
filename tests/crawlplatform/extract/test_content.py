"""The main content of articles, documentation and listings."""

import pytest
import trafilatura
from markdown_it import MarkdownIt

from crawlplatform.extract.content.main import MAX_LENGTH, read_content

PROSE = "".join(
    f"<p>Paragraph {number} explains, at some length and with care, how pelicans catch fish.</p>"
    for number in range(12)
)
STRUCTURE = """<h1>Birds</h1><h2>Kinds</h2><ul><li>Brown pelican</li><li>White pelican</li></ul>
<table><tr><th>Name</th><th>Span</th></tr><tr><td>Brown</td><td>2 m</td></tr></table>
<pre><code>if hungry:\n    dive()</code></pre>
<p>See <a href="../more?a=1">more birds</a> too.</p>"""
ARTICLE = '<meta property="og:type" content="article">'
CARDS = "".join(f'<li><a href="/p/{n}">Kettle {n}</a> <b>{n}.99</b></li>' for n in range(40))


def framed(content, head="", advert="Buy soap", clock="10:00:01"):
    content = content.replace("</h1>", f'</h1><div class="ad">{advert}</div>')
    return f"""<html><head><title>T</title>{head}</head><body class="has-sidebar">
        <header><a href="/">Logo</a></header><nav><a href="/a">Menu entry</a></nav>
        <div id="cookie-banner">We use cookies</div>{content}
        <footer>Served at {clock}</footer><script>var now = "{clock}"</script></body></html>"""


def read(html, content_type="text/html"):
    return read_content("https://a.test/x/y/z", content_type, html.encode(), ["text", "markdown"])[
        0
    ]


PAGES = {
    "article": (f"<article>{STRUCTURE}{PROSE}</article>", ARTICLE),
    "documentation": (
        f'<div class="body">{STRUCTURE}</div>',
        '<meta name="generator" content="Sphinx">',
    ),
    "landmark": (f"<main>{STRUCTURE}{PROSE}</main>", ""),
    "short": (f"<div>{STRUCTURE}</div>", ""),
}


@pytest.mark.parametrize("kind", PAGES)
def test_markdown_has_the_structure_and_absolute_links_and_no_format_has_the_frame(kind):
    found = read(framed(*PAGES[kind]))
    html = MarkdownIt().enable("table").render(found["markdown"])

    for part in ("<h2>Kinds</h2>", "<li>White pelican</li>", "<td>2 m</td>", "\n    dive()"):
        assert part in html
    assert '<a href="https://a.test/x/more?a=1">more birds</a>' in html
    assert "White pelican" in found["text"]
    for noise in ("Logo", "Menu entry", "cookies", "soap", "10:00"):
        assert noise not in found["text"] + found["markdown"]


@pytest.mark.parametrize("kind", PAGES)
def test_an_advert_or_a_clock_is_no_change_and_a_paragraph_is(kind):
    content, head = PAGES[kind]
    found = read(framed(content, head))

    assert read(framed(content, head, "Buy shoes", "11:30:59")) == found
    assert (
        "It nests." in read(framed(content.replace("</ul>", "</ul><p>It nests.</p>"), head))["text"]
    )


def test_an_article_has_exactly_trafilaturas_text():
    html = framed(f"<article>{PROSE}</article><section><ul>{CARDS}</ul></section>", ARTICLE)

    assert read(html)["text"] == trafilatura.extract(html, include_comments=False)


def test_a_listing_keeps_every_entry():
    found = read(framed(f"<div><h1>Kettles</h1><ul>{CARDS}</ul></div>"))

    assert found["text"].splitlines() == ["Kettles", *(f"Kettle {n} {n}.99" for n in range(40))]


def test_content_that_is_named_like_an_advert_or_a_sidebar_is_kept():
    classifieds = "".join(f'<div class="ad-item">Bicycle {n}</div>' for n in range(9))
    wrapped = f'<div class="layout with-sidebar"><ul>{CARDS}</ul></div>'

    assert "Bicycle 8" in read(framed(f"<main><h1>For sale</h1>{classifieds}</main>"))["text"]
    assert "Kettle 39 39.99" in read(framed(wrapped))["text"]


def test_a_script_in_a_link_or_in_text_is_only_text_in_the_markdown():
    markdown = read('<p><a href="javascript:x()">go</a> &lt;script&gt;x()&lt;/script&gt;')[
        "markdown"
    ]

    assert MarkdownIt().render(markdown) == "<p>go &lt;script&gt;x()&lt;/script&gt;</p>\n"


@pytest.mark.parametrize(
    ("body", "kind"), [("", "text/html"), ("<p>", "text/html"), ("%PDF", "a/b")]
)
def test_what_has_no_content_gives_null(body, kind):
    assert read(body, kind) == {"text": None, "markdown": None}


@pytest.mark.parametrize(
    ("html", "limit"), [("<p>" + "word " * MAX_LENGTH, "characters"), ("<div>x" * 2000, "nested")]
)
def test_a_page_beyond_a_limit_names_it(html, limit):
    head = '<meta name="generator" content="Sphinx">'

    assert limit in read_content("http://a/", "text/html", (head + html).encode(), ["markdown"])[1]
