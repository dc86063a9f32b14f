"""Says what an incremental job did not have to download, from its stats."""

from crawlplatform.meta import (
    SAVED_BYTES_STAT,
    UNCHANGED_PAGES_STAT,
    WRONG_VALIDATORS_STAT,
    WRONG_VALIDATORS_URL_STAT,
)
from crawlplatform.protocol import Stats
from scheduler.policy.units import show_count, show_size


def describe_savings(stats: Stats) -> str:
    def count(name: str) -> int:
        return value if isinstance(value := stats.get(name), int) else 0

    sentences = []
    if pages := count(UNCHANGED_PAGES_STAT):
        size = show_size(count(SAVED_BYTES_STAT))
        sentences.append(f"It saved downloading {show_count(pages, 'unchanged page')}, or {size}.")
    if wrong := count(WRONG_VALIDATORS_STAT):
        sentences.append(
            f"{show_count(wrong, 'page')} had changed without a new ETag or Last-Modified, such as "
            f"{stats.get(WRONG_VALIDATORS_URL_STAT)}, so earlier jobs may have had old content. "
            "Such hosts are now fetched in full."
        )
    return " ".join(sentences)
