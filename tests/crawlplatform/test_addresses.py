from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.addresses import is_allowed, networks_in_variable
from crawlplatform.errors import InvalidError

PRIVATE = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.9 169.254.1.1 172.16.0.1 192.168.1.1 198.18.0.1
    224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::127.0.0.1
    ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: 2001::1
"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_non_public_addresses_are_refused(address):
    assert not is_allowed(ip_address(address))


@pytest.mark.parametrize("address", ["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1"])
def test_public_addresses_are_allowed(address):
    assert is_allowed(ip_address(address))


def test_a_listed_network_is_allowed_and_its_neighbours_are_not():
    allowed = networks_in_variable("10.1.0.0/16, 127.0.0.1 ::1")
    found = ("10.1.9.9", "127.0.0.1", "::1", "::ffff:10.1.0.1", "10.2.0.1", "127.0.0.2")

    assert [is_allowed(ip_address(each), allowed) for each in found] == [True] * 4 + [False] * 2
    with pytest.raises(InvalidError, match=r"CRAWL_ALLOW_NETWORKS: 'intranet'"):
        networks_in_variable("intranet")


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address):
    wrapped = [IPv6Address(f"{prefix}{address}") for prefix in ("::ffff:", "64:ff9b::")]
    wrapped.append(IPv6Address(0x2002 << 112 | int(address) << 80))

    assert set(map(is_allowed, wrapped)) == {is_allowed(address)}
