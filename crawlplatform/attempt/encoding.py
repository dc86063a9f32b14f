"""Turns an item into the line of JSON that is stored for it."""

import base64
import datetime
import enum
import json
import math
from collections.abc import Mapping
from typing import Any

from itemadapter import ItemAdapter, is_item

from crawlplatform.errors import InvalidError, TooLargeError, describe
from crawlplatform.meta import SCREENSHOT_LINK
from crawlplatform.protocol import MAX_ITEM_BYTES, MB


def encode_item(item: Any) -> bytes:
    try:
        line = _dump(item)
    except Exception as error:  # a cycle, or a field whose own code raises
        raise InvalidError(f"an item cannot be written as JSON ({describe(error)})") from error
    if len(line) > MAX_ITEM_BYTES:
        raise TooLargeError(f"an item is over the limit of {MAX_ITEM_BYTES // MB}MB")
    return line + b"\n"


def with_screenshot(item: Any, response: object) -> Any:
    """Add the screenshot's link last, since a pipeline or item class may refuse the field."""
    link = getattr(getattr(response, "request", None), "meta", {}).get(SCREENSHOT_LINK)
    if not (link and is_item(item)):
        return item
    fields = dict(ItemAdapter(item))
    return fields | {"screenshot": fields.get("screenshot") or link}


def _dump(item: Any) -> bytes:
    try:
        text = _encoder.encode(item)
    except (TypeError, ValueError):  # NaN or an unusual key, which is rare enough for a slower path
        text = _encoder.encode(_plain(item))
    # UTF-8 cannot carry a lone surrogate, and Python's escape for one is also JSON's.
    return text.encode(errors="backslashreplace")


def _convert(value: Any) -> Any:
    """Convert a value that JSON has no type for."""
    match value:
        case datetime.date() | datetime.time():
            return value.isoformat()
        case enum.Enum():
            return value.value
        case bytes() | bytearray():
            return _text_or_base64(bytes(value))
        case set() | frozenset():
            return sorted(value, key=str)
        case Mapping():
            return dict(value)
        case _ if is_item(value):
            return dict(ItemAdapter(value))
        case _:
            return str(value)


def _text_or_base64(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + base64.b64encode(data).decode()


def _plain(value: Any) -> Any:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | str() | int():
            return value
        case dict():
            return {_key(key): _plain(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_plain(inner) for inner in value]
        case _:
            return _plain(_convert(value))


def _key(key: Any) -> Any:
    plain = _plain(key)
    return plain if isinstance(plain, str | int | float) or key is None else str(key)


_encoder = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_convert
)
