"""Parses robots.txt as RFC 9309 specifies."""

import re
from collections.abc import Sequence

from protego import Protego

from crawlplatform.text_files import decode

MAX_ROBOTS_BYTES = 500 * 1024
MAX_CRAWL_DELAY = 3600.0
# Like Protego, this accepts "User agent" and a missing colon.
AGENT_LINE = re.compile(r"\s*user[- ]?agent\s*[:\s]\s*([^#]*)", re.IGNORECASE)
TOKEN = re.compile(r"[\w-]+")


def product_token(user_agent: str) -> str:
    """Return "foobot" for "FooBot/1.0", and for "Mozilla/5.0 (compatible; FooBot/1.0)"."""
    token = TOKEN.search(user_agent.rpartition("compatible;")[2])
    return token[0].lower() if token else ""


def truncate_robots(body: bytes) -> bytes:
    """Truncate at the end of a line, since half of a rule would be a different rule."""
    if len(body) <= MAX_ROBOTS_BYTES:
        return body
    head = body[: MAX_ROBOTS_BYTES + 1]
    return head[: max(head.rfind(b"\n"), head.rfind(b"\r"), 0)]


class Robots:
    def __init__(self, body: bytes, names: Sequence[str]) -> None:
        """Use the group of the first of the crawler's ``names`` that has one, or else ``*``."""
        # decode() strips a BOM, which would make Protego miss the first group.
        lines = decode(body, errors="replace").splitlines()
        groups = {
            at: _group(line[1]) for at, line in enumerate(map(AGENT_LINE.match, lines)) if line
        }
        ours = next((name for name in map(product_token, names) if name in groups.values()), "*")
        # Protego matches a group by prefix, so it is left only one group that can match.
        for at, group in groups.items():
            lines[at] = "User-agent: *" if group == ours else "User-agent: others"
        self._rules = Protego.parse("\n".join(lines))
        delay = self._rules.crawl_delay("us") or 0
        self.crawl_delay = min(delay, MAX_CRAWL_DELAY) if delay > 0 else 0.0

    def allows(self, url: str) -> bool:
        return bool(self._rules.can_fetch(url, "us"))


def _group(value: str) -> str | None:
    return "*" if value.split()[:1] == ["*"] else product_token(value) or None
