"""What counts as one site."""

from functools import lru_cache
from urllib.parse import urlsplit

from tldextract import TLDExtract

# The bundled suffix list: by default tldextract would download one, blocking, past any proxy.
_split = TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)


def domain_of(url: str) -> str:
    """The registrable domain of a URL, or its address or bare host name if it has none."""
    return _registrable((urlsplit(url).hostname or "").rstrip("."))


@lru_cache(maxsize=4096)
def _registrable(host: str) -> str:
    return _split(host).top_domain_under_public_suffix or host
