from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.proxies.lists import parse_proxies, proxies_in_variable


def read(line):
    [proxy] = parse_proxies(line)
    return proxy.address, proxy.login


@pytest.mark.parametrize(
    ("line", "address", "login"),
    [
        ("10.0.0.1:8080", "10.0.0.1:8080", ""),
        ("  Gate.Example.com:80  # the spare", "gate.example.com:80", ""),
        ("vpn:8888", "vpn:8888", ""),
        ("[::1]:3128:me:pw", "[::1]:3128", "me:pw"),
        ("10.0.0.1:80:me:p@s#s:1", "10.0.0.1:80", "me:p@s#s:1"),
        ("me:p@s#s:1@10.0.0.1:80", "10.0.0.1:80", "me:p@s#s:1"),
        ("me:1234:a:b@example.com:80", "example.com:80", "me:1234:a:b"),
        ("me@example.org:pw@example.com:80", "example.com:80", "me@example.org:pw"),
        ("me:pw:example.com:80", "example.com:80", "me:pw"),
        ("example.com:80@me:pw", "example.com:80", "me:pw"),
        ("HTTP://me:p%40w@example.com:80/", "example.com:80", "me:p@w"),
        ("http://me:p#w/x@example.com:80", "example.com:80", "me:p#w/x"),
        ("http://key@example.com:80", "example.com:80", "key:"),
        ("http://example.com:80:me:100%41", "example.com:80", "me:100%41"),
        ('"example.com:80:me:a,b"', "example.com:80", "me:a,b"),
    ],
)
def test_every_format_that_providers_use_is_parsed(line, address, login):
    assert read(line) == (address, login)


@given(st.text("ab1:@#%/.,", min_size=1), st.sampled_from(["me", "zone-a", "first.last"]))
def test_any_password_survives_every_format(password, user):
    lines = [
        f"10.0.0.1:80:{user}:{password}",
        f"{user}:{password}@10.0.0.1:80",
        f"http://{user}:{quote(password, safe='')}@10.0.0.1:80",
    ]

    for line in lines:
        with suppress(InvalidError):  # where it could be read in two ways
            assert read(line) == ("10.0.0.1:80", f"{user}:{password}")
    assert read(lines[-1])


@given(st.text('a1:@#/. =\n[]"hunter'))
def test_any_text_gives_proxies_or_an_error_message(text):
    try:
        assert all(0 < proxy.port < 2**16 for proxy in parse_proxies(text))
    except InvalidError as error:
        assert str(error).startswith("line ")  # noqa: PT017


def test_the_scheme_is_part_of_a_proxy_and_socks5h_is_socks5():
    schemes = ("", "http://", "https://", "socks5://", "SOCKS5H://")

    found = parse_proxies("\n".join(f"{scheme}me:pw@g.com:1" for scheme in schemes))

    assert list(map(str, found)) == ["***@g.com:1", "https://***@g.com:1", "socks5://***@g.com:1"]


def test_two_logins_on_one_gateway_are_two_proxies_and_a_repeat_is_one():
    text = "g.com:1:a:x\ng.com:1:b:x\ng.com:1:a:y tier=residential rate=2/s\na:x@g.com:1"

    found = parse_proxies(text, rate="1/s")

    assert [(each.tier, each.interval) for each in found] == [
        ("datacenter", 1),
        ("datacenter", 1),
        ("residential", 0.5),
    ]
    assert "a:" not in repr(found) + str(found[0])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("socks4://me:hunter2@g.com:1", "the scheme socks4 cannot be used"),
        (f"socks5://me:{'hunter2' * 40}@g.com:1", "over 255 bytes"),
        (f"g.com:1 label={'hunter2' * 6}", "up to 40 characters"),
        ("g.com:70000:me:hunter2", "its port"),
        ("me:hunter2@g.com", "it is not a proxy"),
        ("g.com:1:me:pass hunter2", "after a space"),
        ("g.com:1 rate=fast", "is not a rate"),
        ("a.com:80:me:hunter2@b.com:80", "in two ways"),
    ],
)
def test_an_error_gives_the_line_number_and_never_quotes_the_line(line, words):
    with pytest.raises(InvalidError, match=f"^line 3: .*{words}") as raised:
        parse_proxies(f"g.com:1\n\n{line}")

    assert "hunter2" not in str(raised.value)


def test_a_list_with_too_many_proxies_is_rejected():
    with pytest.raises(TooLargeError, match="10,000"):
        parse_proxies("\n".join(f"10.0.0.1:{port}" for port in range(1, 10_002)))


def test_the_variable_holds_a_list_or_a_path(tmp_path):
    file = tmp_path / "list"
    file.write_bytes("a.com:1:me:x,y\r\nb.com:2".encode("utf-16"))

    assert [len(proxies_in_variable(each)) for each in ("", "a.com:1, b.com:2", str(file))] == [
        0,
        2,
        2,
    ]
    with pytest.raises(InvalidError, match=r"CRAWL_PROXIES: gone\.txt cannot be read"):
        proxies_in_variable("gone.txt")
