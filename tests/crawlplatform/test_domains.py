import pytest

from crawlplatform.domains import domain_of, normalize_host


@pytest.mark.parametrize(
    ("url", "domain"),
    [
        ("https://WWW.Example.co.uk./x", "example.co.uk"),
        ("https://someone.github.io/", "someone.github.io"),
        ("http://user:pw@127.0.0.1:8801/", "127.0.0.1"),
        ("http://[::1]/", "::1"),
        ("http://localhost:80", "localhost"),
        ("https://www.Faß.de/", "xn--fa-hia.de"),
        ("https://www.xn--fa-hia.de/", "xn--fa-hia.de"),
    ],
)
def test_a_domain_is_the_registrable_name_or_the_address(url, domain):
    assert domain_of(url) == domain


@pytest.mark.parametrize(
    ("name", "host"),
    [("Faß.de", "xn--fa-hia.de"), ("例え\u3002jp.", "xn--r8jz45g.jp"), ("A.COM", "a.com")],
)
def test_a_typed_name_becomes_the_host_that_a_browser_asks_for(name, host):
    assert normalize_host(name) == host


@pytest.mark.parametrize("name", ["a..com", "x" * 64, "bü cher.de", "\ud800.de", "*.é.com"])
def test_a_name_that_no_site_can_have_is_refused(name):
    with pytest.raises(ValueError, match="not one site's name"):
        normalize_host(name)
