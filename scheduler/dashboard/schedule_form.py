"""Converts a schedule's spec to the fields of a form, and back.

Keys that have no field of their own share one field of JSON, so a new key is never lost.
"""

import json
import re
from hashlib import sha256
from typing import Any

from crawlplatform.errors import InvalidError
from scheduler.dashboard.forms import validate
from scheduler.policy.specs import ScheduleSpec

TIMINGS = ("cron", "every", "after")
TEXT_FIELDS = ("project", "spider", "timezone", "catch_up", "fresh_within", "alert_after")
OWN_FIELDS = {*TEXT_FIELDS, *TIMINGS, "alert_gaps", "paused"}


def fields_of(spec: ScheduleSpec) -> dict[str, str]:
    timing = next(kind for kind in TIMINGS if getattr(spec, kind))
    rest = spec.model_dump(mode="json", exclude_defaults=True, exclude=OWN_FIELDS)
    # If any argument would not survive as a name=value line, all of them stay in the JSON.
    fit = all(value.isprintable() and value == value.strip() for value in spec.args.values())
    args = rest.pop("args", {}) if fit else {}
    plain = {name: getattr(spec, name) for name in TEXT_FIELDS}
    return {name: "" if value is None else str(value) for name, value in plain.items()} | {
        "timing": timing,
        "when": getattr(spec, timing),
        "alert_gaps": "on" if spec.alert_gaps else "",
        "args": "\n".join(f"{name}={value}" for name, value in args.items()),
        "rest": json.dumps(rest, indent=2, ensure_ascii=False) if rest else "",
        "revision": revision_of(spec),
    }


def revision_of(spec: ScheduleSpec) -> str:
    return sha256(spec.model_dump_json(exclude={"paused"}).encode()).hexdigest()[:16]


def timing_of(form: dict[str, str]) -> dict[str, str]:
    if (kind := form.get("timing")) not in TIMINGS:
        raise InvalidError("timing: choose cron, every or after")
    zone = form.get("timezone", "").strip() if kind == "cron" else ""
    return {kind: form.get("when", "").strip(), "timezone": zone or "UTC"}


def spec_of(form: dict[str, str]) -> ScheduleSpec:
    """The spec leaves out ``paused``, so saving it neither pauses nor resumes the schedule."""
    spec = _other_keys(form.get("rest", ""))
    spec |= {name: text for name in TEXT_FIELDS if (text := form.get(name, "").strip())}
    if args := _arguments(form.get("args", "")):
        if "args" in spec:
            raise InvalidError("args: they are both in their own field and in the JSON; keep one")
        spec["args"] = args
    spec |= timing_of(form) | {"alert_gaps": bool(form.get("alert_gaps"))}
    return validate(ScheduleSpec, spec)


def _arguments(text: str) -> dict[str, str]:
    lines = [line.partition("=") for line in re.split(r"[\r\n]", text) if line.strip()]
    if bad := [name for name, equals, _ in lines if not equals]:
        raise InvalidError(f"args: {bad[0][:80]!r} has no value; write name=value on each line")
    return {name.strip(): value.strip() for name, _, value in lines}


def _other_keys(text: str) -> dict[str, Any]:
    try:
        rest = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"the other keys are not valid JSON ({error})") from None
    if not isinstance(rest, dict):
        raise InvalidError('the other keys must be a JSON object, such as {"timeout": "5m"}')
    if doubled := sorted(OWN_FIELDS & rest.keys()):
        raise InvalidError(f"{doubled[0]}: it has a field or a button; take it out of the JSON")
    return rest
