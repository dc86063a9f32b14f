"""Compares the items that two jobs have for the same key."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from scheduler.policy.field_names import is_money
from scheduler.policy.fields import MAX_DEPTH, Fields, value_at, without

if TYPE_CHECKING:  # importing it would make crawlctl load pydantic for every command
    from scheduler.policy.specs import JobSpec

ALWAYS_VOLATILE = ("screenshot",)  # its link contains the job's id
DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")


def without_volatile(item: Fields, volatile: Sequence[str]) -> Fields:
    for name in (*ALWAYS_VOLATILE, *volatile):
        item = without(item, name)
    return item


def diff_item(spec: "JobSpec", old: Fields | None, new: Fields | None) -> dict[str, Any] | None:
    """Describe the change from ``old`` to ``new``, if any. A missing field counts as null."""
    before, after = (
        without_volatile(old or {}, spec.uncompared),
        without_volatile(new or {}, spec.uncompared),
    )
    pairs = {name: [before.get(name), after.get(name)] for name in after | before}
    fields = {name: pair for name, pair in pairs.items() if differ(name, pair[0], pair[1])}
    kind = "new" if old is None else "gone" if new is None else "changed"
    if kind == "changed" and not fields:
        return None
    values = [value_at(new or old, name) for name in spec.key_fields]
    return {"change": kind, "key": values[0] if len(values) == 1 else values, "fields": fields}


def differ(name: str, old: Any, new: Any, depth: int = MAX_DEPTH) -> bool:
    """1 and 1.0 are the same, and so are the prices "19.90" and "19.9", but 1 and true are not."""
    if old == new:
        return isinstance(old, bool) != isinstance(new, bool)
    match old, new:
        case dict(), dict() if depth and old.keys() == new.keys():
            return any(differ(f"{name}.{key}", old[key], new[key], depth - 1) for key in old)
        case list(), list() if depth and len(old) == len(new):
            return any(differ(name, a, b, depth - 1) for a, b in zip(old, new, strict=True))
    # In other fields a trailing zero matters: version "1.10" is not "1.1".
    amount = _amount(old) if is_money(name) else None
    return amount is None or amount != _amount(new)


def _amount(value: Any) -> Decimal | None:
    is_decimal = isinstance(value, str | int | float) and DECIMAL.fullmatch(str(value))
    return Decimal(str(value)) if is_decimal else None
