"""The templates' filters. Markup is built only by Markup's own formatting, which escapes."""

import json
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from scheduler.policy.units import show_duration, show_size
from scheduler.store.columns import format_timestamp

LONGEST_VALUE = 300
WEB_ADDRESS = re.compile(r"https?://[^\s\x00-\x1f]{1,2000}", re.IGNORECASE)
SCREENSHOT = re.compile(r"/api(/jobs/[\w-]+/screenshots/\w[\w.-]*\.png)", re.ASCII)


def when(moment: datetime) -> Markup:
    """In UTC, until the script puts it in the reader's zone."""
    words = f"{moment:%b} {moment.day}, {moment:%H:%M:%S} UTC"
    return Markup('<time datetime="{}">{}</time>').format(format_timestamp(moment), words)


def relative(moment: datetime, now: datetime) -> Markup:
    span = rough(abs(now - moment))
    words = f"in {span}" if moment - now > timedelta(seconds=1) else f"{span} ago"
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(
        format_timestamp(moment), words
    )


def rough(span: timedelta) -> str:
    """Without seconds once there are minutes, so that a page does not flicker with them."""
    seconds = span.total_seconds()
    return show_duration(timedelta(seconds=seconds if seconds < 60 else seconds // 60 * 60))


def duration(span: timedelta | float) -> str:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if 0 < seconds < 10 else show_duration(timedelta(seconds=seconds))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: object) -> Markup:
    """One of the platform's messages, with its `commands` as code."""
    if not (words := str(text)):
        return Markup()
    # What is a sentence already may begin with the name of a field.
    if re.match(r"[a-z]+ ", words) and not words.endswith("."):
        words = words[0].upper() + words[1:]
    parts = re.split(r"`([^`\n]+)`", words if words.endswith((".", "?")) else f"{words}.")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(parts)
    )


def scraped(value: Any, longest: int = LONGEST_VALUE) -> Markup | str:
    """Any value that a site had a say in. Only an http or https address becomes a link."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = text if len(text) <= longest else f"{text[:longest]}…"
    if own := SCREENSHOT.fullmatch(text):
        return Markup('<a href="{}">screenshot</a>').format(own[1])
    if WEB_ADDRESS.fullmatch(text):
        return Markup('<a href="{}" rel="noreferrer nofollow">{}</a>').format(text, shown)
    return shown


def segment(name: str) -> str:
    return quote(name, safe="*")


FILTERS: dict[str, Callable[..., Any]] = {
    "when": when,
    "relative": relative,
    "rough": rough,
    "duration": duration,
    "size": show_size,
    "number": "{:,}".format,
    "percent": "{:.0%}".format,
    "counted": counted,
    "sentence": sentence,
    "scraped": scraped,
    "segment": segment,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}
