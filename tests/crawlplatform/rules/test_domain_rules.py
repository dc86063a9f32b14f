import textwrap

import pytest
from scrapy.settings import Settings

from crawlplatform.domains import normalize_host
from crawlplatform.errors import InvalidError
from crawlplatform.rules.domain_rules import DomainLimit, Rule, Rules
from crawlplatform.rules.local import local_rules
from crawlplatform.rules.rates import interval_of
from tests.support.certificates import authority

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


def test_a_certificate_is_trusted_for_its_domain_and_subdomains_alone():
    first, second = authority("First").pem, authority("Second").pem
    pasted = "A comment\r\n" + textwrap.indent(first, "    ").replace("\n", "\r\n")
    rules = Rules(domains={"a.com": {"trust": pasted}, "own.a.com": {"trust": second}})

    hosts = ("a.com", "www.a.com", "own.a.com", "nota.com", "a.com.b.com")
    assert [rules.trusted_for(host) for host in hosts] == [first, first, second, "", ""]


def test_only_a_certificate_can_be_trusted_and_not_for_every_domain():
    identity = authority("Root")

    with pytest.raises(ValueError, match="not a certificate in PEM form"):
        Rule(trust="certs/root.pem")
    with pytest.raises(ValueError, match="has a private key"):
        Rule(trust=identity.pem + identity.key_pem)
    with pytest.raises(InvalidError, match=r"the rule \* cannot have it"):
        local_rules(Settings({"CRAWL_DOMAINS": {"*": {"trust": identity.pem}}}))
