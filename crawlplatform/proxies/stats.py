"""The stats in which a job reports its use of the proxy pool."""

from collections.abc import Mapping

from crawlplatform.rules.proxy_tier import Tier

# The pool had a proxy while the attempt ran, so the job must never connect directly.
HAD_POOL = "crawl/had_proxy_pool"
BYTES = {tier: f"crawl/proxy_bytes/{tier}" for tier in Tier}


def bytes_by_tier(stats: Mapping[str, object] | None) -> dict[Tier, int]:
    """Return the bytes that went through each tier, leaving out the tiers that were not used."""
    found = {tier: (stats or {}).get(name) for tier, name in BYTES.items()}
    return {tier: size for tier, size in found.items() if isinstance(size, int) and size > 0}
