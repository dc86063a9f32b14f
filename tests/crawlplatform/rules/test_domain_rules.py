import pytest

from crawlplatform.domains import normalize_host
from crawlplatform.rules.domain_rules import DomainLimit, Rules
from crawlplatform.rules.rates import interval_of

RULES = Rules(
    domains={
        "*": {"concurrency": 4},
        "example.com": {"rate": "30/min", "paused": True},
        "api.example.com": {"concurrency": 9},
    }
)


@pytest.mark.parametrize(
    ("rate", "seconds"), [("10/s", 0.1), ("30/min", 2), ("0.5/s", 2), ("1/5s", 5), (" 2 / H", 1800)]
)
def test_rates_read_as_people_write_them(rate, seconds):
    assert interval_of(rate) == seconds


@pytest.mark.parametrize("rate", ["", "10", "0/s", "-1/s", "1/0s", "1/day", "1/2h"])
def test_malformed_rates_are_rejected(rate):
    with pytest.raises(ValueError, match=r"not a rate|slower than"):
        interval_of(rate)


def test_subdomains_share_a_limit_unless_a_rule_gives_one_its_own():
    hosts = ["example.com", "www.example.com:81", "api.example.com", "eu.api.example.com"]

    assert [RULES.domain_for(f"https://{host}/") for host in hosts] == [
        *["example.com"] * 2,
        *["api.example.com"] * 2,
    ]


def test_a_rule_inherits_from_its_parent_and_then_the_default():
    assert RULES.limit_of("api.example.com") == DomainLimit(
        "api.example.com", "30/min", 9, paused=True
    )
    assert RULES.limit_of("other.org") == DomainLimit("other.org", "1/s", 4, paused=False)
    assert Rules().limit_of("other.org").concurrency == 2


def test_a_rules_domain_is_normalized_as_in_urls():
    names = ["Example.COM.", "bücher.de", "[::1]", "localhost"]

    assert list(map(normalize_host, names)) == [
        "example.com",
        "xn--bcher-kva.de",
        "::1",
        "localhost",
    ]
