"""Reads a sitemap by its content, because sites serve them under any type and name.

Many sitemaps are not well-formed. An XML parser either refuses those, or recovers by dropping text
from later entries too. So this module scans for tags, and a damaged entry affects no other.
"""

import gzip
import html.entities
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from crawlplatform.extract.content_type import decode, encoding_of
from crawlplatform.extract.size import MAX_SMALL_BYTES, MAX_SMALL_TAGS, is_large
from crawlplatform.extract.urls import MAX_BASE_LENGTH, resolve

MAX_SITEMAP_BYTES = 64 * 2**20  # the sitemaps.org protocol allows 50MB
GZIP_MAGIC = b"\x1f\x8b"
MAX_GZIP_LAYERS = 2  # a server may compress a .gz file again
SITEMAP_ROOTS = ("urlset", "sitemapindex")
ROOT = re.compile(r"<([\w.-]{1,40}:)?(urlset|sitemapindex|rss|rdf|feed)(\s[^<>]*+)?/?>", re.I)
ENTRY = re.compile(r"<([\w.-]{1,40}:)?(url|sitemap|item|entry)[\s>]", re.IGNORECASE)
# A CDATA section that lacks its end, or half of it, ends with its <loc>.
COMMENT_OR_CDATA = re.compile(
    r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(.*?)(?:\]\]>|(?:\]>)?(?=</loc>)|\Z)", re.DOTALL
)
TAG = re.compile(r"<(?P<name>[\w.:-]++)(?P<attributes>[^<>]*+)>(?P<text>[^<]*+)")
ATTRIBUTE = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*+=\s*+(?:"([^"]*)"|'([^']*)')""")
ENTITY = re.compile(r"&#?\w{1,32};")
LISTED_URL = re.compile(r"^[ \t]*+((?:https?://|/)[^\r\n]*)", re.IGNORECASE | re.MULTILINE)
SITEMAP_LINE = re.compile(r"^[ \t]*+site-?map[ \t]*+:[ \t]*+(\S[^#\r\n]*)", re.I | re.MULTILINE)


@dataclass
class Sitemap:
    pages: list[str] = field(default_factory=list)
    sitemaps: list[str] = field(default_factory=list)
    damage: str = ""
    """Why some of its URLs may be missing."""


def sitemaps_in_robots(url: str, text: str) -> list[str]:
    lines = SITEMAP_LINE.findall(text.replace("\r", "\n"))
    return list(filter(None, (resolve(line, url) for line in lines)))


def is_large_sitemap(body: bytes) -> bool:
    """Whether the body may be costly to read, if it is a sitemap. A list has a URL on each line."""
    if not is_large(body):
        body, _ = _decompress(body, MAX_SMALL_BYTES)
    return is_large(body) or body.count(b"\n") + body.count(b"\r") > 2 * MAX_SMALL_TAGS


def read_sitemap(url: str, body: bytes) -> Sitemap | None:
    """Read an XML sitemap or index, an RSS or Atom feed, or a text list, gzipped or not.

    Return None for anything else.
    """
    body, damage = _decompress(body, MAX_SITEMAP_BYTES)
    text = decode(body, encoding_of("", body))  # a header's charset is often the server's default
    text = COMMENT_OR_CDATA.sub(lambda found: html.escape(found[1] or ""), text)
    if root := _root(text):
        sitemap = _read_xml(url, text, root)
    elif "<" not in text and (lines := LISTED_URL.findall(text.replace("\r", "\n"))):
        listed = (each for line in lines for each in re.split(r"\s(?=https?://)", line))
        sitemap = Sitemap(pages=list(filter(None, (resolve(each, url) for each in listed))))
    else:
        return Sitemap(damage=damage) if damage else None
    sitemap.damage = damage or sitemap.damage
    return sitemap


def _root(text: str) -> re.Match[str] | None:
    """Warnings may precede the root. A page may embed a feed's tags, as for its licence."""
    root = ROOT.search(text)
    is_feed = root and root[2].lower() not in SITEMAP_ROOTS
    return None if root and is_feed and "<html" in text[: root.start()].lower() else root


def _read_xml(url: str, text: str, root: re.Match[str]) -> Sitemap:
    prefix, kind = (root[1] or "").lower(), root[2].lower()
    base = resolve(_attributes(root[3] or "").get("xml:base", ""), url)[:MAX_BASE_LENGTH]
    sitemap, invalid, host = Sitemap(), 0, f"{urlsplit(url).netloc}/"
    for reference, is_sitemap in _references(text, root.end(), prefix, kind):
        lacks_scheme = reference.startswith(("www.", host))
        if found := resolve(f"//{reference}" if lacks_scheme else reference, base):
            (sitemap.sitemaps if is_sitemap else sitemap.pages).append(found)
        elif reference.lower().startswith("http"):
            invalid += 1
    end = re.compile(rf"</{re.escape(prefix)}{kind}\s*>", re.IGNORECASE)
    if not (root[0].endswith("/>") or end.search(text, root.end())):
        sitemap.damage = "it ends early"
    elif invalid:
        sitemap.damage = f"{invalid:,} of its URLs cannot be parsed"
    elif not (sitemap.pages or sitemap.sitemaps) and ENTRY.search(text, root.end()):
        sitemap.damage = "its entries have no URLs"
    return sitemap


def _references(text: str, start: int, prefix: str, kind: str) -> Iterator[tuple[str, bool]]:
    """Yield each URL as it is written, and whether it is that of another sitemap."""
    is_index = kind == "sitemapindex"
    for tag in TAG.finditer(text, start):
        name = (tag["name"] or "").lower().removeprefix(prefix)
        if name in ("sitemap", "url") and kind in SITEMAP_ROOTS:
            is_index = name == "sitemap" or kind == "sitemapindex"
        elif name.rpartition(":")[2] == "link" and "href" in tag["attributes"]:
            attributes = _attributes(tag["attributes"])
            relation = attributes.get("rel", "alternate")
            if relation in ("alternate", "next", "prev-archive") and "href" in attributes:
                yield attributes["href"], relation != "alternate"
            continue
        elif name not in ("loc", "link", "guid") or "false" in tag["attributes"]:  # isPermaLink
            continue
        # A <guid> may be any text. So may a <url>, although some sites put the URL right in it.
        value, is_cut_off = _unescape(tag["text"]).strip(), tag.end() == len(text)
        if value and not is_cut_off and (name in ("loc", "link") or value.startswith("http")):
            yield value, is_index


def _attributes(text: str) -> dict[str, str]:
    return {name: _unescape(double or single) for name, double, single in ATTRIBUTE.findall(text)}


def _unescape(text: str) -> str:
    """Only a whole entity is replaced, so a bare "&" stays, as in "?a=1&copy=2"."""
    return ENTITY.sub(lambda found: _entity(found[0]), text)


def _entity(written: str) -> str:
    is_known = written[1] == "#" or written[1:] in html.entities.html5
    return html.unescape(written) if is_known else written


def _decompress(body: bytes, limit: int) -> tuple[bytes, str]:
    """Return as much as can be read, and why that is not all."""
    for _ in range(MAX_GZIP_LAYERS):
        if not body.startswith(GZIP_MAGIC):
            break
        source, output = gzip.GzipFile(fileobj=io.BytesIO(body)), io.BytesIO()
        try:
            while chunk := source.read1(2**16):
                output.write(chunk)
                if output.tell() > limit:
                    return output.getvalue(), f"it is over {limit // 2**20}MB"
        except (EOFError, OSError, zlib.error) as error:
            is_past_the_end = isinstance(error, gzip.BadGzipFile) and output.tell()
            if not is_past_the_end:  # stray bytes or a wrong checksum lose nothing
                return output.getvalue(), "its gzip data is damaged"
        body = output.getvalue()
    return body, ""
