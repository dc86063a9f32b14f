"""Combines alerts into one message, in which scraped text cannot act as markup."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate, takewhile
from typing import Literal

from pydantic import BaseModel, Field

from crawlplatform.truncation import truncate
from scheduler.policy.alerts import AlertKind, WatchedItem
from scheduler.policy.units import show_duration

MAX_CAUSE_LENGTH = 400
MAX_BODY_LENGTH = 1700  # Discord takes 2,000 characters, with the title
MAX_WAITING_WATCHES = 200
# Chat services read these characters as mentions, labelled links or code blocks.
LOOKALIKES = str.maketrans({"<": "\u2039", ">": "\u203a", "`": "'", "@": "\uff20"})


class AlertEvent(BaseModel):
    """An incident's opening, or its end."""

    id: str
    """The same for an alert's opening and its end, and when either is sent again."""
    state: Literal["open", "recovered", "closed"]
    """An alert is ``closed`` if it ends although nothing has recovered."""
    kind: str
    subject: str
    title: str
    cause: str
    at: datetime
    link: str
    count: int = Field(default=0, exclude_if=lambda count: not count)
    """For a watch, how many items it has matched. ``items`` has the first few."""
    items: list[WatchedItem] = Field(default=[], exclude_if=lambda items: not items)

    def recovered(self, title: str, at: datetime) -> "AlertEvent":
        cause = f"The alert was: {self.title}. It lasted {show_duration(at - self.at)}."
        update = {"state": "recovered", "title": title, "cause": cause, "at": at}
        return self.model_copy(update=update)

    def closed(self, title: str, at: datetime) -> "AlertEvent":
        cause = f"The alert was: {self.title}. It is closed, although it was not seen to be fixed."
        return self.model_copy(update={"state": "closed", "title": title, "cause": cause, "at": at})


class AlertMessage(BaseModel):
    title: str
    text: str
    alerts: list[AlertEvent]

    @property
    def tone(self) -> Literal["failure", "info", "success"]:
        states = {"closed" if each.kind == AlertKind.WATCH else each.state for each in self.alerts}
        return "failure" if "open" in states else "info" if "closed" in states else "success"


def compose(events: Sequence[AlertEvent], overview: str) -> AlertMessage:
    """Alerts that do not fit into the message are replaced by the link ``overview``."""
    safe = list(map(_sanitize_event, events))
    opened = [each for each in safe if each.state == "open"]
    opened.sort(key=lambda each: each.kind == AlertKind.WATCH)  # what is broken comes first
    ended = [each for each in safe if each.state != "open"]
    paragraphs: list[str] = []
    for paragraph in map(_paragraph, [*opened, *ended]):
        if paragraphs and sum(len(each) + 2 for each in [*paragraphs, paragraph]) > MAX_BODY_LENGTH:
            paragraphs.append(f"And {len(safe) - len(paragraphs):,} more: {overview}")
            break
        paragraphs.append(paragraph)
    return AlertMessage(title=_title(opened, ended), text="\n\n".join(paragraphs), alerts=safe)


def count_for_one_message(events: Sequence[AlertEvent]) -> int:
    """Return how many of the waiting events go into the next message. Watches must come last.

    An incident may be cut down to a link. A watch waits for a message that has room for its items,
    unless so many are waiting that the channel would fall ever further behind.
    """
    incidents = sum(each.kind != AlertKind.WATCH for each in events)
    if len(events) - incidents > MAX_WAITING_WATCHES:
        return len(events)
    lengths = accumulate(len(_paragraph(_sanitize_event(each))) + 2 for each in events)
    return max(1, incidents, len(list(takewhile(lambda total: total <= MAX_BODY_LENGTH, lengths))))


def sample_message(sender: str, link: str, now: datetime) -> AlertMessage:
    title, cause = "This is a test", f"It is from {sender}. Nothing is wrong."
    event = AlertEvent(
        id="test",
        state="open",
        kind="test",
        subject="test",
        at=now,
        link=link,
        title=title,
        cause=cause,
    )
    return compose([event], link)


def _title(opened: Sequence[AlertEvent], ended: Sequence[AlertEvent]) -> str:
    first, more = (opened or ended)[0], len(opened) + len(ended) - 1
    return f"{first.title}, and {more:,} more" if more else first.title


def _paragraph(event: AlertEvent) -> str:
    label = "Alert" if event.state == "open" else event.state.capitalize()
    lines = (
        f"{label} at {event.at:%Y-%m-%d %H:%M:%S} UTC: {event.title}.",
        event.cause,
        event.link,
    )
    return _watch_paragraph(event) if event.items else "\n".join(filter(None, lines))


def _watch_paragraph(event: AlertEvent) -> str:
    """List as many of the items as fit into a message, and count the others."""
    head = f"Watch at {event.at:%Y-%m-%d %H:%M:%S} UTC: {event.title}."
    for shown in reversed(range(len(event.items) + 1)):
        more = f"And {event.count - shown:,} more. " if event.count > shown else ""
        entries = map(_item_lines, event.items[:shown])
        text = "\n".join([head, *entries, f"{more}All changes: {event.link}"])
        if len(text) <= MAX_BODY_LENGTH:
            break
    return text


def _item_lines(item: WatchedItem) -> str:
    lines = (_sanitize(item.summary), item.url, item.chart and f"Chart: {item.chart}")
    return "- " + "\n  ".join(filter(None, lines))


def _sanitize_event(event: AlertEvent) -> AlertEvent:
    texts = {"title": _sanitize(event.title), "cause": _sanitize(event.cause)}
    return event.model_copy(update=texts)


def _sanitize(text: str) -> str:
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).translate(LOOKALIKES).replace("](", "] (")
    return truncate(text, MAX_CAUSE_LENGTH)
