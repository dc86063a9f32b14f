"""Reads a sitemap by its content, because sites serve them under any type and name."""

import codecs
import zlib
from dataclasses import dataclass, field

from lxml.etree import XMLSyntaxError
from scrapy.utils.sitemap import Sitemap

MAX_SITEMAP_BYTES = 50 * 1024 * 1024  # the limit of the sitemaps.org protocol
GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class SitemapUrls:
    pages: list[str] = field(default_factory=list)
    sitemaps: list[str] = field(default_factory=list)


def read_sitemap(body: bytes) -> SitemapUrls:
    """Read an XML sitemap, an index or a text list, gzipped or not. Anything else has no URLs."""
    if body.startswith(GZIP_MAGIC):
        body = _gunzip(body)
    body = body.removeprefix(codecs.BOM_UTF8).lstrip()
    if body.startswith((b"http://", b"https://")):
        return SitemapUrls(pages=body.decode(errors="replace").split())
    try:
        sitemap = Sitemap(body)
        urls = [entry["loc"] for entry in sitemap if entry["loc"]]
    except (XMLSyntaxError, StopIteration, UnicodeDecodeError):
        return SitemapUrls()
    if sitemap.type == "sitemapindex":
        return SitemapUrls(sitemaps=urls)
    return SitemapUrls(pages=urls if sitemap.type == "urlset" else [])


def _gunzip(body: bytes) -> bytes:
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MAX_SITEMAP_BYTES)
    except zlib.error:
        return b""
