"""Formats pydantic's errors as a message that names each field and how to fix it."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_ERRORS_SHOWN = 10
REQUEST_PARTS = ("body", "query", "path")


def format_errors(errors: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(_format_error(error) for error in errors[:MAX_ERRORS_SHOWN])


def _format_error(error: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    if error["type"] == "json_invalid":
        return f"body: it is not valid JSON ({error['ctx']['error']}, at character {path[-1]})"
    if path == ["body"] and error["type"] != "value_error":
        return "body: send a JSON object, with the header Content-Type: application/json"
    if path and path[0] in REQUEST_PARTS:
        del path[0]
    text = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] == "missing":
        text = "it is missing; add it"
    return f"{'.'.join(path)}: {text}" if path else str(text)
