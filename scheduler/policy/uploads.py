"""The size limit of a request that carries an egg, for both the scheduler and the nodes."""

from crawlplatform.protocol import MAX_EGG_BYTES

OTHER_FIELDS_BYTES = 32 * 1024


def max_upload_bytes(content_type: str) -> int:
    """URL encoding, which ScrapydWeb and SpiderKeeper use, turns a byte into as many as three."""
    is_urlencoded = content_type.lower().startswith("application/x-www-form-urlencoded")
    return (MAX_EGG_BYTES + OTHER_FIELDS_BYTES) * (3 if is_urlencoded else 1)
