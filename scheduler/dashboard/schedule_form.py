"""Converts a schedule's spec to the fields of a form, and back."""

import json
from hashlib import sha256

from crawlplatform.errors import InvalidError
from scheduler.dashboard import spec_fields
from scheduler.dashboard.forms import validate
from scheduler.policy.specs import ScheduleSpec

TIMINGS = ("cron", "every", "after")
TEXT_FIELDS = ("project", "spider", "timezone", "spread", "catch_up", "fresh_within", "alert_after")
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
    zone = form.get("timezone", "").strip()
    spread = {"spread": text} if (text := form.get("spread", "").strip()) else {}
    return {kind: form.get("when", "").strip(), "timezone": zone or "UTC", **spread}


def spec_of(form: dict[str, str]) -> ScheduleSpec:
    """The spec leaves out ``paused``, so saving it neither pauses nor resumes the schedule."""
    spec = spec_fields.read(form, TEXT_FIELDS, OWN_FIELDS)
    spec |= timing_of(form) | {"alert_gaps": bool(form.get("alert_gaps"))}
    return validate(ScheduleSpec, spec)
