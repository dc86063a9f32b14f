"""Links to a list's other pages.

A cursor leads only forwards. So each link carries the cursors of the pages before it, which lead
back.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

MAX_TRAIL_LENGTH = 1500  # characters. Beyond that, the way back skips to the first page.

Parameters = dict[str, object]


@dataclass(frozen=True)
class Neighbours:
    """The query parameters to change for each other page, or None if there is no such page."""

    first: Parameters | None
    previous: Parameters | None
    next: Parameters | None


def trail_key(key: str) -> str:
    return f"{key}_trail"


def neighbours(query: Mapping[str, str], key: str, next_cursor: object) -> Neighbours:
    trail = [*_parse(query.get(trail_key(key), "")), query[key]] if query.get(key) else []

    def page(cursors: list[str]) -> Parameters:
        earlier = cursors[:-1]
        while len(json.dumps(earlier)) > MAX_TRAIL_LENGTH:
            del earlier[0]
        packed = json.dumps(earlier, separators=(",", ":")) if earlier else None
        return {key: cursors[-1] if cursors else None, trail_key(key): packed}

    return Neighbours(
        first=page([]) if trail else None,
        previous=page(trail[:-1]) if trail else None,
        next=None if next_cursor is None else page([*trail, str(next_cursor)]),
    )


def _parse(trail: str) -> list[str]:
    with suppress(ValueError, TypeError, RecursionError):
        return list(map(str, json.loads(trail[:MAX_TRAIL_LENGTH])))
    return []
