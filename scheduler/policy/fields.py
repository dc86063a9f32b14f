"""Reads a stored item's fields by name. "offer.price" is the price inside the offer."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

Fields = dict[str, Any]

KEY_LENGTH = 64
MAX_DEPTH = 3


def parse(line: str) -> Fields:
    """Return an item's fields. An item that is not a JSON object has none, but is still stored."""
    try:
        item = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return item if isinstance(item, dict) else {}


def value_at(item: Any, name: str) -> Any:
    if not isinstance(item, dict):
        return None
    head, dot, rest = name.partition(".")
    return item[name] if name in item else value_at(item.get(head), rest) if dot else None


def is_within(name: str, outer: str) -> bool:
    """Whether a field is ``outer`` itself, or is nested in it."""
    return name == outer or name.startswith(f"{outer}.")


def without(item: Fields, name: str) -> Fields:
    head, _, rest = name.partition(".")
    if name not in item and isinstance(inner := item.get(head), dict):
        return item | {head: without(inner, rest)}
    return {field: value for field, value in item.items() if field != name}


def is_filled(value: Any, depth: int = MAX_DEPTH) -> bool:
    """0 and false count as filled. Blank text, and a list or dict of only blanks, do not."""
    match value:
        case str():
            return bool(value.strip())
        case list() | dict() if depth:
            inner = value.values() if isinstance(value, dict) else value
            return any(is_filled(each, depth - 1) for each in inner)
    return value is not None


def filled_names(item: Fields, prefix: str = "", depth: int = MAX_DEPTH) -> Iterator[str]:
    for name, value in item.items():
        if is_filled(value):
            yield prefix + name
            if isinstance(value, dict) and depth > 1:
                yield from filled_names(value, f"{prefix}{name}.", depth - 1)


def key_of(item: Fields, names: Sequence[str]) -> str | None:
    """Return the item's key, or None if none of the key's fields is filled."""
    values = [value_at(item, name) for name in names]
    return key_from(values) if any(map(is_filled, values)) else None


def key_texts(item: Fields, names: Sequence[str]) -> list[str]:
    """Return the key's values as a user would type them, or nothing if the item has no key."""
    values = [value_at(item, name) for name in names]
    return as_typed(values) if any(map(is_filled, values)) else []


def key_from(values: Sequence[Any]) -> str:
    """Encode a key as short ASCII for an index. 7 and "7" are equal, as users type both as 7."""
    key = json.dumps(as_typed(values))
    if len(key) <= KEY_LENGTH:
        return key
    digest = hashlib.blake2b(key.encode(), digest_size=12).hexdigest()
    return key[: KEY_LENGTH - len(digest)] + digest


def as_typed(values: Sequence[Any]) -> list[str]:
    """Return a key's values as a user would type them."""
    return [each if isinstance(each, str) else json.dumps(each, sort_keys=True) for each in values]
