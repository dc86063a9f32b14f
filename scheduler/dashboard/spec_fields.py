"""Reads the fields that the forms for a schedule and for a job share.

Keys that have no field of their own share one field of JSON, so a new key is never lost.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from crawlplatform.errors import InvalidError


def read(
    form: Mapping[str, str], text_fields: Sequence[str], own_fields: Collection[str]
) -> dict[str, Any]:
    """Return the keys of a spec. ``own_fields`` are those that the JSON must not repeat."""
    spec = _other_keys(form.get("rest", ""))
    if doubled := sorted(spec.keys() & own_fields):
        raise InvalidError(f"{doubled[0]}: it has a field or a button; take it out of the JSON")
    spec |= {name: text for name in text_fields if (text := form.get(name, "").strip())}
    if args := _arguments(form.get("args", "")):
        if "args" in spec:
            raise InvalidError("args: they are both in their own field and in the JSON; keep one")
        spec["args"] = args
    return spec


def _arguments(text: str) -> dict[str, str]:
    lines = [line.partition("=") for line in re.split(r"[\r\n]", text) if line.strip()]
    if bad := [name for name, equals, _ in lines if not equals]:
        raise InvalidError(f"args: {bad[0][:80]!r} has no value; write name=value on each line")
    return _without_repeats([(name.strip(), value.strip()) for name, _, value in lines], "args")


def _other_keys(text: str) -> dict[str, Any]:
    try:
        rest = json.loads(text.strip() or "{}", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"the other keys are not valid JSON ({error})") from None
    if not isinstance(rest, dict):
        raise InvalidError('the other keys must be a JSON object, such as {"timeout": "5m"}')
    return rest


def _without_repeats(pairs: list[tuple[str, Any]], where: str = "the JSON") -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise InvalidError(f"{where}: {name[:80]!r} is given {count} times; keep one value")
    return dict(pairs)
