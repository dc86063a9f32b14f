"""Tells the pages that can be parsed at once from those that may take long or need much memory.

The cost depends more on the tags than on the bytes: a tree takes about 200 bytes for each, and for
a stray end tag a parser searches all open elements.
"""

MAX_SMALL_BYTES = 2**20
MAX_SMALL_TAGS = 20_000


def is_large(body: bytes) -> bool:
    return len(body) > MAX_SMALL_BYTES or has_more_tags(body, MAX_SMALL_TAGS)


def has_more_tags(body: bytes, count: int) -> bool:
    return len(body) > count * len(b"<a>") and body.count(b"<") > count


def start_of(
    body: bytes, max_bytes: int = MAX_SMALL_BYTES, max_tags: int = MAX_SMALL_TAGS
) -> bytes:
    """Return as much of the body as is within both limits."""
    start = body[:max_bytes]
    if not has_more_tags(start, max_tags):
        return start
    return b"<".join(start.split(b"<", max_tags)[:-1])
