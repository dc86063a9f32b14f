import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.extract.sitemap import SitemapUrls, read_sitemap

URL = "https://example.com/?a=1&b=2"
XML = b"""<?xml version="1.0"?><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc> https://example.com/?a=1&amp;b=2 </loc></url></urlset>"""


@pytest.mark.parametrize(
    "body", [XML, gzip.compress(XML), b"\xef\xbb\xbf\n " + XML, f"{URL}\r\n\r\n".encode()]
)
def test_every_form_lists_the_same_page(body):
    assert read_sitemap(body) == SitemapUrls(pages=[URL])


def test_an_index_lists_sitemaps():
    index = b"<sitemapindex><sitemap><loc>https://example.com/1</loc></sitemap></sitemapindex>"

    assert read_sitemap(index) == SitemapUrls(sitemaps=["https://example.com/1"])


@given(st.sampled_from([XML, gzip.compress(XML)]), st.integers(0, 200), st.binary(max_size=20))
def test_a_damaged_sitemap_never_raises(body, cut, junk):
    listing = read_sitemap(body[:cut] + junk)

    assert listing.sitemaps == []
    assert len(listing.pages) <= 1
