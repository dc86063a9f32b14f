"""Compares the items that two jobs have for the same key."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from scheduler.policy.fields import Fields, value_at, without

if TYPE_CHECKING:  # importing it would make crawlctl load pydantic for every command
    from scheduler.policy.specs import JobSpec

ALWAYS_VOLATILE = ("screenshot",)  # its link contains the job's id


def without_volatile(item: Fields, volatile: Sequence[str]) -> Fields:
    for name in (*ALWAYS_VOLATILE, *volatile):
        item = without(item, name)
    return item


def diff_item(spec: "JobSpec", old: Fields | None, new: Fields | None) -> dict[str, Any] | None:
    """Describe the change from ``old`` to ``new``, if any. A missing field counts as null."""
    before, after = (
        without_volatile(old or {}, spec.volatile),
        without_volatile(new or {}, spec.volatile),
    )
    pairs = {name: [before.get(name), after.get(name)] for name in after | before}
    fields = {name: pair for name, pair in pairs.items() if _differ(*pair)}
    kind = "new" if old is None else "gone" if new is None else "changed"
    if kind == "changed" and not fields:
        return None
    values = [value_at(new or old, name) for name in spec.key_fields]
    return {"change": kind, "key": values[0] if len(values) == 1 else values, "fields": fields}


def _differ(old: Any, new: Any) -> bool:
    """1 and 1.0 are the same, but 1 and true are not."""
    return bool(old != new) or isinstance(old, bool) != isinstance(new, bool)
