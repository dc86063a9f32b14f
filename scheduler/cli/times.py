"""Times as people type them."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from crawlplatform.errors import InvalidError
from scheduler.policy.units import parse_duration

HELP = "So long ago, such as 7d, or a date and time in your own zone."
Since = Annotated[str | None, typer.Option(help=HELP)]
Until = Annotated[str | None, typer.Option(help="Like --since, and not included.")]


def span(since: str | None, until: str | None = None) -> dict[str, str]:
    """As the API takes them."""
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
