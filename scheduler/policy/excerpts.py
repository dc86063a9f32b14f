"""Shortens versions of a value for display, so that what differs between them stays in view."""

import json
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def quoted(value: Any, length: int = 40) -> str:
    """A value as short JSON that any database can store, and any terminal can print."""
    text = json.dumps(value[:length] if isinstance(value, str) else value, ensure_ascii=False)
    text = text if len(text) <= length else text[: length - 3] + "..."
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def excerpts(values: Sequence[Any], length: int, ellipsis: str = "…") -> list[str]:
    """Return up to ``length`` characters of each value, from just before they first differ."""
    texts = list(map(as_text, values))
    if len(set(texts)) == 1 and any(value != values[0] for value in values):
        texts = [json.dumps(value, ensure_ascii=False) for value in values]  # as for 1 and "1"
    shared = len(commonprefix(texts)) if len(set(texts)) > 1 else 0  # noqa: RUF071 - not paths
    is_hidden = shared > length // 2 and max(map(len, texts)) > length
    start = shared - length // 3 if is_hidden else 0
    return [
        (ellipsis if start else "")
        + text[start : start + length]
        + (ellipsis if len(text) > start + length else "")
        for text in texts
    ]
