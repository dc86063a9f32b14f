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
    ours, other = Robots(body, "ourbot"), Robots(body, "other")

    assert (ours.allows("http://a/ours"), ours.allows("http://a/all")) == (False, True)
    assert (other.allows("http://a/ours"), other.allows("http://a/all")) == (True, False)
    assert (ours.crawl_delay, other.crawl_delay) == (2.5, 0)


def test_a_long_file_is_cut_at_the_end_of_a_line():
    head = b"User-agent: *\nDisallow: /first\n#".ljust(MAX_ROBOTS_BYTES - 12, b"#")

    robots = Robots(truncate_robots(head + b"\nDisallow: /cut-in-half\n"), "bot")

    assert (robots.allows("http://a/first"), robots.allows("http://a/other")) == (False, True)


@given(st.binary(max_size=30), st.sampled_from(["inf", "nan", "-1", "1e99", "soon", ""]))
def test_junk_neither_raises_nor_hides_the_rules_before_it(junk, delay):
    robots = Robots(f"User-agent: *\nDisallow: /x\nCrawl-delay: {delay}\n".encode() + junk, "bot")

    assert not robots.allows("http://a/x")
    assert 0 <= robots.crawl_delay <= 3600


def test_the_cached_copy_is_used_while_the_file_cannot_be_fetched():
    origin = Origin()

    for now, entry in [(1, FOUND + b"User-agent: *\nDisallow: /a"), (9999, FAILED + b"HTTP 500")]:
        origin.update(entry, now, bot_name="bot", patience=0)

    assert [origin.robots.allows(f"http://x/{path}") for path in "ab"] == [False, True]
    assert origin.fresh_until > 9999
