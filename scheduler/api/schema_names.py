"""Keeps the schema names in /openapi.json as they were released, whatever the classes are called.

Generated clients name their own classes after the schemas, so a new name would break them.
"""

import json
import re
from typing import Any

# The name of a Python class, and the name that its schema was released under.
RELEASED_NAMES = {
    "AlertKind": "Kind",
    "ApplyChange": "Change-Output",
    "ApplyResult": "Difference",
    "ArchiveFile": "File",
    "ChannelTestResult": "ChannelTrial",
    "CrawlRequest": "Order",
    "HealthReport": "Health",
    "HealthScore": "Standing",
    "JobUpdate": "Change-Input",
    "LearnedMethod": "Lesson",
    "Outcome": "crawlplatform__protocol__Outcome",
    "ProxyCounts": "Tally",
    "ReplayRange": "Windows",
    "ScheduleReplay": "Refill",
    "SecretValue": "Value",
    "SkippedWindow": "Skipped",
    "TaskProgress": "Progress",
    "VerificationView": "TrialView",
    "WaitReason": "Wait",
    "WindowOutcome": "scheduler__api__coverage__Outcome",
    "WindowPage": "Page_Window_",
}

REFERENCE = re.compile(r'(?<="#/components/schemas/)[\w-]+')
PAGE = re.compile(r"Page_(\w+)_")


def with_released_names(document: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an OpenAPI document in which the schemas have their released names."""
    text = REFERENCE.sub(lambda match: _released_name(match[0]), json.dumps(document))
    renamed: dict[str, Any] = json.loads(text)
    schemas = renamed["components"]["schemas"]
    for name, schema in schemas.items():
        if (released := _released_name(name)) != name:
            schema["title"] = _title(released)
    renamed["components"]["schemas"] = {_released_name(name): schemas[name] for name in schemas}
    return renamed


def _released_name(name: str) -> str:
    if page := PAGE.fullmatch(name):
        return f"Page_{_released_name(page[1])}_"
    return RELEASED_NAMES.get(name, name)


def _title(name: str) -> str:
    """A title lacks the module and the suffix that tell two schemas of one name apart."""
    return PAGE.sub(r"Page[\1]", name).split("__")[-1].split("-")[0]
