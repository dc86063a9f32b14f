"""Validates a crawl.toml, with errors that name the table in which the mistake was made."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field, PrivateAttr, ValidationError

from crawlplatform.errors import InvalidError
from scheduler.policy import schedule_tables
from scheduler.policy.schedule_tables import Origin
from scheduler.policy.spec_types import DomainName, Name, StrictModel
from scheduler.policy.specs import DomainSpec, ScheduleSpec
from scheduler.policy.validation_errors import format_errors


class CrawlFile(StrictModel):
    defaults: dict[str, Any] = Field(default={}, description="Keys for every schedule of the file.")
    domains: dict[DomainName, DomainSpec] = {}
    schedules: dict[Name, ScheduleSpec] = Field(
        default={}, description="A schedule may have a `matrix`, whose variables its name uses."
    )
    _origins: dict[str, Origin] = PrivateAttr(default={})

    def locate(self, name: str, message: str) -> str:
        """Put a message about a schedule's key after the name of the table that has the key."""
        key, _, problem = message.partition(": ")
        origin = self._origins.get(name) or Origin(name, {})
        return f"{origin.locate(name, key.split('.'))}: {problem}"


def parse(body: Any) -> CrawlFile:
    origins: dict[str, Origin] = {}
    if isinstance(body, dict) and all(
        isinstance(body.get(k, {}), dict) for k in ("defaults", "schedules")
    ):
        expansion = schedule_tables.expand(body.get("schedules", {}), body.get("defaults", {}))
        origins = expansion.origins
        body = body | ({"schedules": expansion.schedules} if origins else {})
    try:
        file = CrawlFile.model_validate(body)
    except ValidationError as error:
        raise InvalidError(_describe(error.errors(), origins)) from None
    file._origins = origins
    return file


def _describe(errors: Sequence[Mapping[str, Any]], origins: Mapping[str, Origin]) -> str:
    """Each mistake is named once, however many schedules it spoils."""
    found: dict[tuple[str, str], Mapping[str, Any]] = {}
    for error in errors:
        place, location = ".".join(map(str, error["loc"])), ("body", *error["loc"])
        match error["loc"]:
            case ("schedules", str(name), *rest) if name in origins:
                path = [str(part) for part in rest if part != "[key]"]
                place = _place_of(origins[name], name, path, error["msg"])
                location = (place,)
        found.setdefault((place.partition(" (as ")[0], error["msg"]), {**error, "loc": location})
    return format_errors(list(found.values()))


def _place_of(origin: Origin, name: str, path: list[str], message: str) -> str:
    """An unknown key is reported for the table around it, which the defaults may have filled."""
    unknown = re.search(r"unknown key '(\w+)'", message)
    if unknown and origin.locate(name, [*path, unknown[1]]).startswith("defaults"):
        return ".".join(["defaults", *path])
    return origin.locate(name, path)
