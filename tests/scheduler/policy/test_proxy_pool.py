import pytest

from crawlplatform.proxies.lists import parse_proxies
from scheduler.policy.proxy_pool import login_hints, warnings_for_removal


@pytest.mark.parametrize(
    ("logins", "hints"),
    [
        (["acme-session-10-eu:pw", "acme-session-11-eu:pw"], ["10", "11"]),
        (["acme-zone-home:pw", "acme-zone-home-country-de:pw"], [None, "-country-de"]),
        (["alice:pw", "bob:pw"], ["ce", "b"]),
        (["0123456789abcdef:render=1", "fedcba9876543210:render=1"], ["cdef", "3210"]),
        (["acme-key-1:", "acme-key-2:"], [None, None]),
        (["acme:pw_country-de", "acme:pw_country-fr"], [None, None]),
        (["alone:pw"], [None]),
    ],
)
def test_logins_on_one_gateway_are_told_apart_by_a_part_of_the_user_name(logins, hints):
    pool = parse_proxies("\n".join(f"{login}@gate.example.com:1" for login in logins))

    found = login_hints([*pool, *parse_proxies("other:pw@gate.example.com:2")])

    assert [found.get(proxy.id) for proxy in pool] == hints


def test_a_removal_warns_only_if_it_empties_the_pool_or_a_tier():
    a, b, home = pool = parse_proxies("a:1\nb:1\nhome:1 tier=residential")

    assert warnings_for_removal(pool, {a.id}) == []
    assert "others use residential" in warnings_for_removal(pool, {a.id, b.id})[0]
    assert "leaves the pool empty" in warnings_for_removal([home], {home.id})[0]
