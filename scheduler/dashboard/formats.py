"""The templates' filters. All HTML is built with Markup's own formatting, which escapes values."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from markupsafe import Markup

from scheduler.policy.excerpts import as_text, excerpts
from scheduler.policy.units import show_count, show_duration, show_share, show_size
from scheduler.store.columns import format_timestamp

MAX_VALUE_LENGTH = 300
HTTP_URL = re.compile(r"https?://[^\s\x00-\x1f]{1,2000}", re.IGNORECASE)
SCREENSHOT = re.compile(r"/api(/jobs/[\w-]+/screenshots/\w[\w.-]*\.png)", re.ASCII)


def when(moment: datetime) -> Markup:
    """Show a time in UTC. The page's script converts it to the reader's time zone."""
    words = f"{moment:%b} {moment.day}, {moment:%H:%M:%S} UTC"
    return Markup('<time datetime="{}">{}</time>').format(format_timestamp(moment), words)


def day(moment: datetime) -> Markup:
    """Like ``when``, without the time of day."""
    words = f"{moment:%b} {moment.day}, {moment.year}"
    return Markup('<time datetime="{}" data-day>{}</time>').format(format_timestamp(moment), words)


def upcoming(moment: datetime, now: datetime, zone: str) -> Markup:
    """Show a time in a schedule's zone. The script adds the reader's, where that differs."""
    local = moment.astimezone(ZoneInfo(zone))
    year = "" if local.year == now.year else f" {local.year},"
    return Markup('{} <time class="also" datetime="{}" data-offset="{:.0f}"></time>').format(
        f"{local:%a, %b} {local.day},{year} {local:%H:%M:%S %Z}",
        format_timestamp(moment),
        (local.utcoffset() or timedelta()) / timedelta(minutes=1),
    )


def relative(moment: datetime, now: datetime) -> Markup:
    span = rough_duration(abs(now - moment))
    words = f"in {span}" if moment - now > timedelta(seconds=1) else f"{span} ago"
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(
        format_timestamp(moment), words
    )


def rough_duration(span: timedelta) -> str:
    """Drop the seconds from a minute up, so that a refreshing page does not flicker."""
    seconds = span.total_seconds()
    return show_duration(timedelta(seconds=seconds if seconds < 60 else seconds // 60 * 60))


def duration(span: timedelta | float) -> str:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if 0 < seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    return f"{seconds:.1f}s" if 0 < seconds < 10 else show_duration(timedelta(seconds=seconds))


def sentence(text: object) -> Markup:
    """Show one of the platform's messages as a sentence, with its `commands` as code."""
    if not (words := str(text)):
        return Markup()
    # A message that already ends in a full stop may start with a field's name, so its case is kept.
    if re.match(r"[a-z]+ ", words) and not words.endswith("."):
        words = words[0].upper() + words[1:]
    parts = re.split(r"`([^`\n]+)`", words if words.endswith((".", "?")) else f"{words}.")
    return Markup().join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(parts)
    )


def scraped(value: Any, max_length: int = MAX_VALUE_LENGTH) -> Markup | str:
    return versions([value], max_length)[0]


def versions(values: Sequence[Any], max_length: int) -> list[Markup | str]:
    """Show versions of an untrusted value, shortened so that their difference stays in view."""
    return list(map(_link_if_safe, map(as_text, values), excerpts(values, max_length)))


def _link_if_safe(text: str, shown: str) -> Markup | str:
    """Only an http(s) URL or a screenshot's path becomes a link."""
    if own := SCREENSHOT.fullmatch(text):
        return Markup('<a href="{}">screenshot</a>').format(own[1])
    if HTTP_URL.fullmatch(text):
        return Markup('<a href="{}" rel="noreferrer nofollow">{}</a>').format(text, shown)
    return shown


def url_segment(name: str) -> str:
    return quote(name, safe="*")


FILTERS: dict[str, Callable[..., Any]] = {
    "when": when,
    "day": day,
    "upcoming": upcoming,
    "versions": versions,
    "relative": relative,
    "rough_duration": rough_duration,
    "duration": duration,
    "size": show_size,
    "number": "{:,}".format,
    "percent": show_share,
    "pluralize": show_count,
    "sentence": sentence,
    "scraped": scraped,
    "url_segment": url_segment,
    "pretty": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
}
