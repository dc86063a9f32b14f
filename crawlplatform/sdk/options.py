"""The keyword arguments of the client's methods, and how they are sent to the API."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, TypedDict

from crawlplatform.errors import InvalidError

Moment = datetime | date | timedelta | str
"""A time, the start of a day, a time ago, or ISO 8601 text."""
KeyValue = str | int | float
Key = KeyValue | Sequence[KeyValue]


class JobOptions(TypedDict, total=False):
    """The keys of the job spec that ``Client.run`` has no parameter for."""

    settings: Mapping[str, Any]
    priority: int
    labels: Sequence[str]
    workers: int
    resume: bool
    retries: int
    timeout: str
    stall_after: str
    memory: str
    engine: str
    proxy: Literal["auto", "none", "datacenter", "residential"]
    screenshot: bool
    tasks: str | Sequence[str | int | Mapping[str, Any]]
    batch_size: int
    checks: Mapping[str, Any]
    key: str | Sequence[str]
    volatile: Sequence[str]
    archive: bool
    incremental: bool
    revisit: dict[str, Any]
    secrets: Sequence[str]
    on_finish: str


def as_json(spec: Mapping[str, Any]) -> Any:
    """Accept any mapping or collection, such as a ``range`` or a column of a DataFrame."""

    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's and pandas' types
            return value.tolist()
        return list(value) if hasattr(value, "__iter__") else str(value)

    return json.loads(json.dumps(spec, default=convert))


def time_range(since: Moment | None, until: Moment | None) -> dict[str, str]:
    given = {"since": since, "until": until}
    return {name: _iso(moment) for name, moment in given.items() if moment is not None}


def key_values(key: Key) -> list[str]:
    values = as_json({"key": key})["key"]
    listed = values if isinstance(values, list) else [values]
    return [each if isinstance(each, str) else json.dumps(each) for each in listed]


def _iso(moment: Moment) -> str:
    """As in crawlctl, a time without a zone is in the user's own."""
    if isinstance(moment, timedelta):
        return (datetime.now(UTC) - moment).isoformat()
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            raise InvalidError(
                f"{moment!r} is not a time; give one like 2027-01-31, a datetime or a timedelta"
            ) from None
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return datetime.fromtimestamp(exact.timestamp(), UTC).isoformat()
