"""Reads where a page leads: its links and frames, its canonical URL and its refresh."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import partial
from html import escape
from itertools import accumulate

from frostwork import MetaRefresh, Page, navigation

from crawlplatform.extract.content_type import encoding_of
from crawlplatform.extract.urls import MAX_BASE_LENGTH, resolve

NOFOLLOW = "[rel~=nofollow i]"
ANCHORS = ("a", "area")
OTHER_LINKS = (
    r"a::attr(xlink\:href)",  # in SVG
    "link[rel~=next i]::attr(href)",
    "link[rel~=prev i]::attr(href)",
    "link[rel~=alternate i][hreflang]::attr(href)",
)
FRAMES = (
    "frame::attr(src)",
    "iframe::attr(src)",
    "iframe::attr(data-src)",
    "object::attr(data)",
    "embed::attr(src)",
)
MEDIA = ("img::attr(src)", "video::attr(src)", "audio::attr(src)", "source::attr(src)")
LINK_HEADER = re.compile(r'<([^<>]*)>[^<]*?;\s*rel\s*=\s*(?:"([^"]*)"|([^\s,;]+))', re.IGNORECASE)
MAX_INLINE_FRAME_DEPTH = 3
MAX_LINKS = 200_000
MAX_LINK_CHARACTERS = 2**25  # of all of a page's links, each with the base that it is resolved by
MAX_HREF_LENGTH = 2**16  # far more than is ever requested
MAX_SITEMAP_LINKS = 10_000
# A welcome page may move on after this many seconds. A slower refresh usually ends a session.
MAX_LINK_DELAY = 20


def _schema(condition: str) -> Page:
    anchors = [f"{tag}{condition}::attr(href)" for tag in ANCHORS]
    return (
        Page()
        .field_all("links", ", ".join([*anchors, *OTHER_LINKS, *FRAMES]))
        .field_all("inline_frames", "iframe::attr(srcdoc), noframes::text")
        .field_all("sitemaps", "link[rel~=sitemap i]::attr(href)")
        .field_all("canonical", "head link[rel~=canonical i]::attr(href)")
        .field_all("robots", "meta[name=robots i]::attr(content)")
    )


ALL_LINKS, FOLLOWED_LINKS = _schema(""), _schema(f":not({NOFOLLOW})")
CONTENT = Page().field_all("parts", ", ".join(["*:not(script):not(style)::text", *MEDIA, *FRAMES]))


@dataclass(frozen=True)
class Navigation:
    base: str
    links: list[str]
    """As the page writes them, because most are already known and need not be resolved."""
    sitemaps: list[str]
    canonical: str
    refreshes: list[str]
    """The targets of its refreshes. They are among the links too."""
    limit: str = ""
    """The limit that has left some of its links out, if one has."""


def read_navigation(
    url: str, body: bytes, encoding: str, headers: dict[str, str], *, obey_nofollow: bool = False
) -> Navigation:
    """``headers`` has lower-case names. Link, Refresh and X-Robots-Tag are read."""
    schema = FOLLOWED_LINKS if obey_nofollow else ALL_LINKS
    item, declared = schema.extract_with_navigation(body, url, encoding)
    found, base = item.to_dict(), (declared.base_url or url)[:MAX_BASE_LENGTH]
    either = (declared.meta_refresh, _refresh_in_header(url, headers.get("refresh", "")))
    refreshes = [each.url for each in either if each and each.delay <= MAX_LINK_DELAY]
    links = [
        *found["links"],
        *_links_in_inline_frames(schema, found["inline_frames"]),
        *_links_in_header(url, headers.get("link", ""), "next"),
        *refreshes,
    ]
    if obey_nofollow and _forbids_following([*found["robots"], headers.get("x-robots-tag", "")]):
        links = []
    canonical = [
        *(resolve(href, base, encoding) for href in found["canonical"]),
        *_links_in_header(url, headers.get("link", ""), "canonical"),
    ]
    named = found["sitemaps"][:MAX_SITEMAP_LINKS]
    sitemaps = list(filter(None, (resolve(href, base, encoding) for href in named if href)))
    links, limit = _within_limits(links, base, len(body))
    return Navigation(base, links, sitemaps, next(filter(None, canonical), ""), refreshes, limit)


def read_refresh(url: str, body: bytes, content_type: str, header: str) -> MetaRefresh | None:
    """Return the refresh that happens first, whether a <meta> or the Refresh header declares it."""
    read = partial(navigation, body, url, base_url=False)
    # The encoding affects only the refresh's URL, and detecting it may be slow.
    in_page = read("utf-8").meta_refresh and read(encoding_of(content_type, body)).meta_refresh
    declared = filter(None, (in_page, _refresh_in_header(url, header)))
    return min(declared, key=lambda refresh: refresh.delay, default=None)


def visible_content(body: bytes, encoding: str) -> str:
    """Return the text and the sources of images, media and frames, but not where the links lead."""
    return "\n".join(CONTENT.extract(body, encoding).get_all("parts"))


def _within_limits(links: list[str], base: str, page_size: int) -> tuple[list[str], str]:
    if len(links) <= MAX_LINKS and len(links) * len(base) + page_size <= MAX_LINK_CHARACTERS:
        return links, ""
    distinct = list(dict.fromkeys(href[:MAX_HREF_LENGTH] for href in links))
    totals = list(accumulate(len(base) + len(href) for href in distinct[:MAX_LINKS]))
    if (count := bisect_right(totals, MAX_LINK_CHARACTERS)) < len(totals):
        return distinct[:count], f"characters in a page's links = {MAX_LINK_CHARACTERS}"
    return distinct[:count], f"links on a page = {MAX_LINKS}" if count < len(distinct) else ""


def _refresh_in_header(url: str, header: str) -> MetaRefresh | None:
    """The HTML standard defines the header as having the effect of this tag."""
    tag = f'<meta http-equiv="refresh" content="{escape(header)}">'
    return navigation(tag, url, base_url=False).meta_refresh if header else None


def _links_in_inline_frames(schema: Page, documents: list[str]) -> list[str]:
    links: list[str] = []
    for _ in range(MAX_INLINE_FRAME_DEPTH):
        found = [schema.extract(document).to_dict() for document in documents]
        links += (link for each in found for link in each["links"])
        documents = [inner for each in found for inner in each["inline_frames"]]
    return links


def _links_in_header(url: str, header: str, relation: str) -> list[str]:
    return [
        resolve(target, url)
        for target, quoted, bare in LINK_HEADER.findall(header)
        if relation in (quoted or bare).lower().split()
    ]


def _forbids_following(directives: list[str]) -> bool:
    """A value such as "googlebot: nofollow" is meant for that crawler alone."""
    general = (each for each in directives if not re.match(r"\s*(?!max-|unav)[\w-]+\s*:", each))
    words = re.split(r"[\s,;]+", ",".join(general).lower())
    return "nofollow" in words or "none" in words
