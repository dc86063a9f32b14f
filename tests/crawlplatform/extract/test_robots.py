import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.extract.robots import MAX_ROBOTS_BYTES, Robots, truncate_robots
from crawlplatform.throttle.robots import FAILED, FOUND, Origin

TEXT = "User-agent: *\nDisallow: /all\n\nUser-agent: OurBot\nDisallow: /ours\nCrawl-delay: 2.5\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_bots_own_group_applies_however_the_file_was_saved(encoding, newline):
    body = TEXT.replace("\n", newline).encode(encoding)
    ours, other = Robots(body, ["ourbot"]), Robots(body, ["other"])

    assert (ours.allows("http://a/ours"), ours.allows("http://a/all")) == (False, True)
    assert (other.allows("http://a/ours"), other.allows("http://a/all")) == (True, False)
    assert (ours.crawl_delay, other.crawl_delay) == (2.5, 0)


@pytest.mark.parametrize(
    ("line", "name", "applies"),
    [
        ("User-agent: crawl", "crawlplatform", False),
        ("User-agent: platform", "crawlplatform", False),
        ("User-agent: crawlplatform-news", "crawlplatform", False),
        ("User-agent: others", "crawlplatform", False),
        ("User-agent: crawlplatform/0.1", "crawlplatform", True),
        ("user agent CrawlPlatform* # ours", "crawlplatform", True),
        ("User-agent: FooBot", "FooBot/2.0 (+https://example.com/bot)", True),
        ("User-agent: FooBot", "Mozilla/5.0 (compatible; FooBot/2.0)", True),
        ("User-agent: example", "FooBot/2.0 (+https://example.com/bot)", False),
        ("User-agent: MJ12bot", "MJ13bot", False),
        ("User-agent:", "", False),
    ],
)
def test_a_group_is_matched_by_its_whole_product_token(line, name, applies):
    robots = Robots(f"{line}\nDisallow: /named\nUser-agent: *\nDisallow: /all".encode(), [name])

    assert (robots.allows("http://a/named"), robots.allows("http://a/all")) == (
        not applies,
        applies,
    )


def test_the_first_name_that_has_a_group_wins_and_its_groups_are_merged():
    text = b"""User-agent: cluster
    Allow: /
    User-agent: other
    User-agent: project/1.0
    Disallow: /a
    User-agent: project/2.0
    Disallow: /b"""

    def allowed(*names):
        return [path for path in "abc" if Robots(text, names).allows(f"http://x/{path}")]

    assert (allowed("project", "cluster"), allowed("unnamed", "cluster")) == (["c"], list("abc"))


def test_a_long_file_is_cut_at_the_end_of_a_line():
    head = b"User-agent: *\nDisallow: /first\n#".ljust(MAX_ROBOTS_BYTES - 12, b"#")

    robots = Robots(truncate_robots(head + b"\nDisallow: /cut-in-half\n"), ["bot"])

    assert (robots.allows("http://a/first"), robots.allows("http://a/other")) == (False, True)


@given(st.binary(max_size=30), st.sampled_from(["inf", "nan", "-1", "1e99", "soon", ""]))
def test_junk_neither_raises_nor_hides_the_rules_before_it(junk, delay):
    robots = Robots(f"User-agent: *\nDisallow: /x\nCrawl-delay: {delay}\n".encode() + junk, ["bot"])

    assert not robots.allows("http://a/x")
    assert 0 <= robots.crawl_delay <= 3600


def test_the_cached_copy_is_used_while_the_file_cannot_be_fetched():
    origin = Origin()

    for now, entry in [(1, FOUND + b"User-agent: *\nDisallow: /a"), (9999, FAILED + b"HTTP 500")]:
        origin.update(entry, now, names=["bot"], patience=0)

    assert [origin.robots.allows(f"http://x/{path}") for path in "ab"] == [False, True]
    assert origin.fresh_until > 9999
