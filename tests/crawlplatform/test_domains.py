import pytest

from crawlplatform.domains import domain_of


@pytest.mark.parametrize(
    ("url", "domain"),
    [
        ("https://WWW.Example.co.uk./x", "example.co.uk"),
        ("https://someone.github.io/", "someone.github.io"),
        ("http://user:pw@127.0.0.1:8801/", "127.0.0.1"),
        ("http://[::1]/", "::1"),
        ("http://localhost:80", "localhost"),
    ],
)
def test_a_domain_is_the_registrable_name_or_the_address(url, domain):
    assert domain_of(url) == domain
