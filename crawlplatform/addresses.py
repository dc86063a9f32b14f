"""Decides which IP addresses an untrusted URL may reach."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from crawlplatform.errors import InvalidError

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

NAT64 = IPv6Network("64:ff9b::/96")
# Outside this range, Python takes some reserved and site-local addresses for global ones.
GLOBAL_UNICAST = IPv6Network("2000::/3")


def networks_in_variable(value: str) -> list[Network]:
    try:
        return [ip_network(each, strict=False) for each in value.replace(",", " ").split()]
    except ValueError as error:
        raise InvalidError(
            f"CRAWL_ALLOW_NETWORKS: {error}; write them like 10.1.0.0/16, 127.0.0.1"
        ) from None


def literal_address(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_allowed(address: Address, allowed: Iterable[Network] = ()) -> bool:
    """Whether the address is on the public internet, or on a network that the operator allows."""
    address = _embedded_ipv4(address)
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address) and address not in GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast


def refusal_message(host: str) -> str:
    return f"{host} has a private address; to crawl it, add that to CRAWL_ALLOW_NETWORKS"


def _embedded_ipv4(address: Address) -> Address:
    """Return the IPv4 address inside a NAT64, mapped or 6to4 address. Others stay as they are."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(int(address) % 2**32)
    return address.ipv4_mapped or address.sixtofour or address


def at_host(url: str, host: str) -> str:
    """Replace 0.0.0.0 or :: in a URL with ``host``, the name of the scheduler's machine."""
    name = f"[{host}]" if ":" in host else host
    return re.sub(r"(?<=[@/])(0\.0\.0\.0|\[::\])(?=:\d+(/\d*)?$)", name, url)
