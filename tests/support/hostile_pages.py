"""Pages that cost a crawler much time or memory, although they are within its download limit.

Each function returns a Reply for a ``Site``. ``size`` is the length of the body in bytes.
"""

import gzip
from functools import partial

from tests.support.sites import Reply, sitemap

MB = 2**20


def repeated(part, size, *, before="", after="", title="hostile"):
    """Return a page whose body has ``part`` as often as fits. It ends with a link to /last."""
    start = f"<html><head><title>{title}</title></head><body>{before}".encode()
    end = f'{after}<a href="/last">last</a></body></html>'.encode()
    count = (size - len(start) - len(end)) // len(part.encode())
    return Reply(start + part.encode() * count + end)


table = partial(repeated, "<tr><td>1</td><td>2</td></tr>", before="<table>", after="</table>")
prose = partial(repeated, "a few words of text ", before="<p>", after="</p>")
deep_nesting = partial(repeated, "<div>")
huge_attribute = partial(repeated, "x", before='<img src="data:,', after='">')
huge_link = partial(repeated, "x/", before='<a href="/', after='">link</a>')
huge_title = partial(repeated, "a title ", before="<svg><title></title></svg><title>", title="")
huge_json_ld = partial(
    repeated,
    '{"@type":"Offer","price":"1.00"},',
    before='<script type="application/ld+json">{"@type":"Product","name":"x","offers":[',
    after="{}]}</script>",
)
huge_script = partial(repeated, "{a:[1]},", before="<script>window.state=[", after="]</script>")
# For each of these end tags, a parser searches all of the open elements.
stray_end_tags = partial(repeated, "</p></b>", before="<div>" * 2000)
deep_text = partial(repeated, "x<br>", before="<div>" * 250)
prices = partial(repeated, '<p class="price">$1.00</p>', before="<h1>x</h1><button>Buy</button>")
inline_frames = partial(repeated, '<iframe srcdoc="x"></iframe>')


def numbered(part, size, *, before="", after=""):
    """Like ``repeated``, but each ``{}`` in ``part`` gets the next number."""
    count = size // len(part.format(size))
    return Reply(f"<title>hostile</title>{before}{''.join(map(part.format, range(count)))}{after}")


many_attributes = partial(numbered, " a{}", before="<p", after=">")
many_images = partial(numbered, '<img src="/{}.png">')


def many_links(count, prefix="/"):
    anchors = "".join(f'<a href="{prefix}{number}">link</a>' for number in range(count))
    return Reply(f"<html><title>links</title><body>{anchors}</body></html>")


def compressed(reply):
    """Return the reply with gzip, which makes these pages several hundred times smaller."""
    body = reply.body.encode() if isinstance(reply.body, str) else reply.body
    return Reply(gzip.compress(body), headers=reply.headers | {"Content-Encoding": "gzip"})


def add_sitemaps(site, count, *, files=4):
    """Name ``count`` URLs, /0, /1..., in sitemaps that the site's robots.txt lists."""
    for first in range(files):
        urls = (f"{site.url}/{number}" for number in range(first, count, files))
        site.pages[f"/sitemap-{first}.xml"] = sitemap(*urls)
    lines = (f"Sitemap: {site.url}/sitemap-{first}.xml\n" for first in range(files))
    site.pages["/robots.txt"] = Reply("".join(lines), headers={"Content-Type": "text/plain"})


# By name, the functions that take only a size.
KINDS = {
    "table": table,
    "prose": prose,
    "deep_nesting": deep_nesting,
    "deep_text": deep_text,
    "stray_end_tags": stray_end_tags,
    "huge_attribute": huge_attribute,
    "huge_link": huge_link,
    "huge_title": huge_title,
    "huge_json_ld": huge_json_ld,
    "huge_script": huge_script,
    "many_attributes": many_attributes,
    "many_images": many_images,
    "inline_frames": inline_frames,
    "prices": prices,
}
