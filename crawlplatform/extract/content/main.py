"""Chooses how to read a page's main content, and returns it in the formats that were asked for.

trafilatura finds an article's prose, and drops lists of links as menus. On an index or a listing
those lists are the content, so there the page's whole main region is kept.
"""

import re
import warnings
from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial

from lxml.html import HtmlElement

from crawlplatform.extract.content import regions, rendering
from crawlplatform.extract.content_type import is_html_body
from crawlplatform.extract.document import parse_html
from crawlplatform.extract.urls import MAX_BASE_LENGTH, resolve

with warnings.catch_warnings(action="ignore"):  # about SOCKS, which only its downloader needs
    import trafilatura

MAX_LENGTH = 500_000  # characters of each format, so that an item stays under its own limit
# Text is measured in bytes, since not every language has spaces between its words.
MIN_ARTICLE_BYTES = 350  # with less, trafilatura falls back on all of the page's text
MAX_LISTING_PROSE_BYTES = 1500
MIN_LIKE_SHARE = 0.6
ARTICLE_TYPE = re.compile(r'"@type"\s*:[\s\[]*"\w*(Article|Posting)"')
DOCUMENTATION_TOOLS = re.compile(
    r"docutils|sphinx|mkdocs|docusaurus|docbook|asciidoc|doxygen|javadoc|rustdoc|vitepress|gitbook"
    r"|starlight|texinfo|antora",
    re.IGNORECASE,
)


def read_content(
    url: str, content_type: str, body: bytes, formats: Collection[str]
) -> tuple[dict[str, str | None], str]:
    """Return the content by format, and the limit that has cut it short, if one has."""
    if not (body and is_html_body(content_type, body)):
        return dict.fromkeys(formats), ""
    root, limit = parse_html(content_type, body)
    if "markdown" in formats:
        _make_links_absolute(root, url)
    try:
        readers = _readers_for(root)
        found = {name: readers[name]() for name in formats}
    except RecursionError:
        return dict.fromkeys(formats), "depth of nested elements"
    if any(len(text) > MAX_LENGTH for text in found.values()):
        limit = f"characters = {MAX_LENGTH}"
    return {name: text[:MAX_LENGTH] or None for name, text in found.items()}, limit


def _readers_for(root: HtmlElement) -> dict[str, Callable[[], str]]:
    regions.remove_adverts(root)
    region = regions.main_region(deepcopy(root))
    region_text = rendering.as_text(region)
    if not _is_documentation(root):
        article = _article(root)
        if _is_whole_content(
            root,
            len(article.encode()),
            len(region_text.encode()),
            has_landmark=region.tag != "html",
        ):
            as_markdown = partial(_article, root, markdown=True)
            return {"text": lambda: article, "markdown": as_markdown}
    return {"text": lambda: region_text, "markdown": partial(rendering.as_markdown, region)}


def _article(root: HtmlElement, *, markdown: bool = False) -> str:
    found = trafilatura.extract(
        deepcopy(root),
        output_format="markdown" if markdown else "txt",
        include_links=markdown,
        include_comments=False,
    )
    return found or ""


def _is_whole_content(
    root: HtmlElement, article_bytes: int, region_bytes: int, *, has_landmark: bool
) -> bool:
    if article_bytes < MIN_ARTICLE_BYTES:
        return not region_bytes
    if _calls_itself_article(root) or region_bytes < MIN_LIKE_SHARE * article_bytes:
        return True
    if article_bytes < MIN_LIKE_SHARE * region_bytes:
        return article_bytes > MAX_LISTING_PROSE_BYTES
    # The two are alike. The region drops nothing, and is clean if it is marked or is the smaller.
    return not has_landmark and article_bytes < region_bytes


def _is_documentation(root: HtmlElement) -> bool:
    generators = root.xpath('//meta[@name="generator"]/@content')
    return any(map(DOCUMENTATION_TOOLS.search, generators))


def _calls_itself_article(root: HtmlElement) -> bool:
    marks = '//meta[@property="og:type"][@content="article"] | //*[@itemprop="articleBody"]'
    linked_data = root.xpath('//script[@type="application/ld+json"]/text()')
    return bool(root.xpath(marks)) or any(map(ARTICLE_TYPE.search, linked_data))


def _make_links_absolute(root: HtmlElement, url: str) -> None:
    """A link that is not http or https, such as a script, keeps only its text."""
    base = resolve(root.xpath("string(//base/@href)"), url)[:MAX_BASE_LENGTH] or url
    for link in root.iterfind(".//a[@href]"):
        if absolute := resolve(link.attrib.pop("href"), base):
            link.set("href", absolute.replace("(", "%28").replace(")", "%29"))
