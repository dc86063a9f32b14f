"""Turns the tables of a crawl.toml into schedules, by applying `[defaults]` and each `matrix`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import product
from typing import Any

from crawlplatform.errors import InvalidError, TooLargeError

MAX_SCHEDULES = 20_000
MAX_DEPTH = 25
PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*(?:\.\w+)?)\}")
# A table that has one of these timings takes none of the listed keys from the defaults.
NOT_INHERITED = {
    "cron": ("every", "after"),
    "every": ("cron", "after", "timezone"),
    "after": ("cron", "every", "timezone", "spread"),
}

Keys = dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """Where in the file a schedule came from."""

    table: str
    own: object
    """The table as it was written."""
    defaults: Keys = field(default_factory=dict)

    def locate(self, name: str, path: Sequence[str]) -> str:
        """Name the place that gave the schedule ``name`` the key at ``path``."""
        if path and _has(self.defaults, path) and not _has(self.own, path):
            return ".".join(["defaults", *path])
        if name == self.table:
            return ".".join(["schedules", name, *path])
        return ".".join([f'schedules."{self.table}"', *path]) + f" (as {name})"


@dataclass(frozen=True)
class Expansion:
    schedules: dict[str, object]
    origins: dict[str, Origin]


def expand(tables: Mapping[str, object], defaults: Keys) -> Expansion:
    if "matrix" in defaults:
        raise InvalidError("defaults.matrix: a matrix belongs in a schedule's own table; move it")
    result = Expansion({}, {})
    for table, own in tables.items():
        origin = Origin(table, own, defaults)
        for name, keys in _schedules_of(origin, room=MAX_SCHEDULES - len(result.schedules)):
            if other := result.origins.get(name):
                fix = f"so does {other.table}; rename one"
                if other is origin:
                    fix = "it does so twice; put each of the matrix's variables in the name"
                raise InvalidError(f"{origin.locate(table, [])}: it makes {name!r}, and {fix}")
            result.schedules[name], result.origins[name] = keys, origin
    return result


def _schedules_of(origin: Origin, room: int) -> Iterator[tuple[str, object]]:
    if not isinstance(own := origin.own, dict):
        yield origin.table, own  # validation refuses it
        return
    dropped = {key for timing in own.keys() & NOT_INHERITED for key in NOT_INHERITED[timing]}
    keys = _merge({k: value for k, value in origin.defaults.items() if k not in dropped}, own)
    if (matrix := keys.pop("matrix", None)) is None:
        yield origin.table, keys
        return
    place = f'schedules."{origin.table}"'
    choices = _choices(matrix, f"{place}.matrix")
    if math.prod(map(len, choices)) > room:
        raise TooLargeError(f"{place}.matrix: the file makes over {MAX_SCHEDULES:,} schedules")
    for combination in product(*choices):
        values = {name: text for choice in combination for name, text in choice.items()}
        yield _fill(origin.table, values, place), _fill(keys, values, place)


def _merge(base: Keys, own: Keys) -> Keys:
    """Tables such as `args` are merged key by key. Any other value replaces the default."""
    tables = (key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict))
    return base | own | {key: _merge(base[key], own[key]) for key in tables}


def _choices(matrix: object, place: str) -> list[list[dict[str, str]]]:
    """For each variable, the texts by placeholder that each of its values gives."""
    if not (isinstance(matrix, dict) and matrix):
        raise InvalidError(f'{place}: write it like {{ shop = ["a", "b"] }}')
    for name, values in matrix.items():
        if not (isinstance(values, list) and values):
            raise InvalidError(f'{place}.{name}: give a list of values, such as ["a", "b"]')
    return [[_texts(name, each, place) for each in values] for name, values in matrix.items()]


def _texts(name: str, value: object, place: str) -> dict[str, str]:
    parts = {name: value}
    if isinstance(value, dict):
        parts = {f"{name}.{key}": each for key, each in value.items()}
    if not all(isinstance(each, str | int | float) for each in parts.values()):
        raise InvalidError(f"{place}.{name}: a value is text, a number, or a table of those")
    return {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in parts.items()}


def _fill(value: Any, texts: Mapping[str, str], place: str, depth: int = MAX_DEPTH) -> Any:
    def text_for(match: re.Match[str]) -> str:
        """Other braces stay, as in a pattern or in JSON, unless they look like a typing error."""
        if (name := match[1]) in texts:
            return texts[name]
        same_variable = [each for each in texts if each.partition(".")[0] == name.partition(".")[0]]
        if close := get_close_matches(name, texts, n=1, cutoff=0.75) or same_variable:
            raise InvalidError(
                f"{place}: the matrix has no {match[0]}; did you mean {{{close[0]}}}?"
            )
        return match[0]

    match value:
        case str():
            return PLACEHOLDER.sub(text_for, value)
        case list() if depth:
            return [_fill(each, texts, place, depth - 1) for each in value]
        case dict() if depth:
            return {key: _fill(each, texts, place, depth - 1) for key, each in value.items()}
    return value


def _has(table: object, path: Sequence[str]) -> bool:
    """Whether a table has the key at ``path``, or a list or other value that the path goes into."""
    for key in path:
        if not isinstance(table, dict):
            break
        if key not in table:
            return False
        table = table[key]
    return True
