"""Counts a crawl's errors in bounded memory."""

from collections import Counter

from crawlplatform.protocol import ErrorSummary

MAX_CAUSES = 100


class ErrorCounter:
    """Counts errors by kind, and keeps the first example of each."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, kind: str, example: str) -> str:
        """Return the kind that the error was counted under, which is "other" past the limit."""
        if kind not in self._examples and len(self._examples) >= MAX_CAUSES:
            kind = "other"
        self._counts[kind] += 1
        self._examples.setdefault(kind, example)
        return kind

    def remove(self, kind: str) -> None:
        self._counts[kind] -= 1

    def summary(self) -> ErrorSummary:
        if not (count := self._counts.total()):
            return ErrorSummary()
        [(commonest, _)] = self._counts.most_common(1)
        return ErrorSummary(count=count, cause=self._examples[commonest])
