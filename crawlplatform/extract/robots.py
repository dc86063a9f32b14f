"""Parses robots.txt as RFC 9309 specifies."""

from protego import Protego

from crawlplatform.text_files import decode

MAX_ROBOTS_BYTES = 500 * 1024
MAX_CRAWL_DELAY = 3600.0


def truncate_robots(body: bytes) -> bytes:
    """Truncate at the end of a line, since half of a rule would be a different rule."""
    if len(body) <= MAX_ROBOTS_BYTES:
        return body
    head = body[: MAX_ROBOTS_BYTES + 1]
    return head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]


class Robots:
    def __init__(self, body: bytes, bot_name: str) -> None:
        # decode() strips a BOM, which would make Protego miss the first group.
        self._rules = Protego.parse(decode(body, errors="replace"))
        self._bot_name = bot_name
        delay = self._rules.crawl_delay(bot_name) or 0
        self.crawl_delay = min(delay, MAX_CRAWL_DELAY) if delay > 0 else 0.0

    def allows(self, url: str) -> bool:
        return bool(self._rules.can_fetch(url, self._bot_name))
