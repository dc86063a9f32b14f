"""Writes a part of a page as text, or as Markdown."""

import re
from collections.abc import Iterator

from lxml import etree, html
from lxml.html import HtmlElement

BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dt"),
    *("figcaption", "footer", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "p"),
    *("pre", "section", "summary", "table", "tr"),
}


def as_text(region: HtmlElement) -> str:
    """Return a line for each block. Only preformatted text keeps its own lines and spaces."""
    return "\n".join(filter(str.strip, _lines(region)))


def as_markdown(region: HtmlElement) -> str:
    from markdownify import markdownify  # a job that wants only text need not import it

    markdown = markdownify(
        html.tostring(region, encoding="unicode", with_tail=False),
        heading_style="atx",
        bullets="-",
        strip=["img"],
        escape_misc=True,
        table_infer_header=True,
        wrap=True,
        wrap_width=None,
    )
    return re.sub(r"\n{3,}", "\n\n", markdown).strip()


def _lines(region: HtmlElement) -> Iterator[str]:
    line: list[str] = []
    walk = etree.iterwalk(region, events=("start", "end"))
    for event, element in walk:
        if element.tag in BLOCKS:
            yield " ".join("".join(line).split())
            line = []
        if event == "end":
            line.append("" if element is region else element.tail or "")
        elif element.tag == "pre":
            yield from element.text_content().splitlines()
            walk.skip_subtree()
        else:
            line += (" " if element.tag in ("td", "th") else "", element.text or "")
    yield " ".join("".join(line).split())
