"""Parses the options --since and --until."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from crawlplatform.errors import InvalidError
from scheduler.policy.units import parse_duration

HELP = "A time ago, such as 7d, or a date and time in your own time zone."
Since = Annotated[str | None, typer.Option(help=HELP)]
Until = Annotated[
    str | None, typer.Option(help="The end, which is excluded. Written like --since.")
]


def time_range(since: str | None, until: str | None = None) -> dict[str, str]:
    """Return the given options as the API's query parameters."""
    given = {"since": since, "until": until}
    moments = {name: _moment(name, text) for name, text in given.items() if text is not None}
    if len(moments) == len(given) and moments["since"] >= moments["until"]:
        raise InvalidError("--since must be earlier than --until")
    return {name: moment.isoformat() for name, moment in moments.items()}


def _moment(option: str, text: str) -> datetime:
    try:
        return datetime.now(UTC) - parse_duration(text)
    except ValueError:
        pass
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidError(f"--{option}: {text!r} is neither like 7d nor like 2027-01-31") from None
