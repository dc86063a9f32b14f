"""The globs of ``include`` and ``exclude``, which match a URL's path and query."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlsplit

from crawlplatform.wildcards import compile_wildcards

MAX_GLOBS = 100


@dataclass(frozen=True)
class PathGlobs:
    """``*`` stands for any characters. All others stand for themselves, as a query needs ``?``."""

    pattern: re.Pattern[str]

    @classmethod
    def parse(cls, name: str, value: object) -> Self | None:
        globs = list(map(str, value)) if isinstance(value, list) else str(value).split()
        if len(globs) > MAX_GLOBS:
            raise ValueError(f"{name} has {len(globs):,} globs, and may have {MAX_GLOBS}")
        for glob in globs:
            if not glob.startswith(("/", "*")) or re.search(r"[,;]([/*]|$)", glob):
                raise ValueError(
                    f"{name} must be paths separated by spaces, such as /docs/* /faq, not {glob!r}"
                )
        pattern = compile_wildcards(map(unquote, globs))
        return cls(pattern) if pattern else None

    def match(self, url: str) -> bool:
        parts = urlsplit(url)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return self.pattern.match(unquote(target)) is not None
