"""Finds a URL's host and its registrable domain, which is what counts as one site."""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import tldextract

# Use the bundled suffix list: by default tldextract downloads one, blocking, past any proxy. A
# node's fork server preloads the extractor as `crawl_bundled`.
split_host: tldextract.TLDExtract = vars(tldextract).get("crawl_bundled") or tldextract.TLDExtract(
    suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
)


@lru_cache(maxsize=2048)  # every middleware calls this for every request
def host_of(url: str) -> str:
    return (urlsplit(url).hostname or "").rstrip(".")


def domain_of(url: str) -> str:
    """The registrable domain of a URL, or its address or bare host name if it has none."""
    return _registrable(host_of(url))


def normalize_host(name: str) -> str:
    """Convert a host name or address, as a person typed it, to the form that it has in a URL."""
    with suppress(ValueError):
        return str(ipaddress.ip_address(name.strip("[]")))
    with suppress(UnicodeError):
        host = name.rstrip(".").encode("idna").decode().lower()
        if re.fullmatch(r"(?=.{1,253}$)[\w-]+(\.[\w-]+)*", host) and split_host(host).domain:
            return host
    raise ValueError(
        f"{name[:80]!r} is not one site's name; write it like example.com, with no scheme, port, "
        "path or wildcard"
    )


@lru_cache(maxsize=4096)
def _registrable(host: str) -> str:
    return split_host(host).top_domain_under_public_suffix or host
