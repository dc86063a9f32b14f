"""Finds a URL's host and its registrable domain, which is what counts as one site."""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import tldextract

HOST_NAME = re.compile(r"(?=.{1,253}$)[\w-]{1,63}(\.[\w-]{1,63})*")

# Use the bundled suffix list: by default tldextract downloads one, blocking, past any proxy. A
# node's fork server preloads the extractor as `crawl_bundled`.
split_host: tldextract.TLDExtract = vars(tldextract).get("crawl_bundled") or tldextract.TLDExtract(
    suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
)


@lru_cache(maxsize=2048)  # every middleware calls this for every request
def host_of(url: str) -> str:
    host = urlsplit(url).hostname or ""
    return (_to_ascii(host) or host).rstrip(".")


def domain_of(url: str) -> str:
    """The registrable domain of a URL, or its address or bare host name if it has none."""
    return _registrable(host_of(url))


def normalize_host(name: str) -> str:
    """Convert a host name or address, as a person typed it, to the form that it has in a URL."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(name.strip("[]")))
    host = _to_ascii(name).rstrip(".").lower()
    if HOST_NAME.fullmatch(host) and split_host(host).domain:
        return host
    raise ValueError(
        f"{name[:80]!r} is not one site's name; write it like example.com, with no scheme, port, "
        "path or wildcard"
    )


def _to_ascii(host: str) -> str:
    """Convert as browsers do. Python's own codec would turn faß.de into fass.de, another site."""
    if host.isascii():
        return host
    from ada_url import idna_to_ascii  # few hosts need it

    return str(idna_to_ascii(host.encode(errors="replace")).decode())


@lru_cache(maxsize=4096)
def _registrable(host: str) -> str:
    return split_host(host).top_domain_under_public_suffix or host
