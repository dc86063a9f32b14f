"""Puts alerts into one message, in which no scraped text can act."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from scheduler.policy.units import show_duration

MAX_CAUSE_LENGTH = 400
MAX_BODY_LENGTH = 1700  # Discord takes 2,000 characters, with the title
# What chat services take for a mention, a link with a text of its own, or a block of code.
LOOKALIKES = str.maketrans({"<": "\u2039", ">": "\u203a", "`": "'", "@": "\uff20"})


class AlertEvent(BaseModel):
    """An incident's opening, or its recovery."""

    id: str
    """The same for both, and for a repeat."""
    state: Literal["open", "recovered"]
    kind: str
    subject: str
    title: str
    cause: str
    at: datetime
    link: str

    def recovered(self, title: str, at: datetime) -> "AlertEvent":
        cause = f"The alert was: {self.title}. It lasted {show_duration(at - self.at)}."
        update = {"state": "recovered", "title": title, "cause": cause, "at": at}
        return self.model_copy(update=update)


class AlertMessage(BaseModel):
    title: str
    text: str
    alerts: list[AlertEvent]

    @property
    def all_recovered(self) -> bool:
        return all(each.state == "recovered" for each in self.alerts)


def compose(news: Sequence[AlertEvent], overview: str) -> AlertMessage:
    """``overview`` is the link for those that there is no room for."""
    safe = [
        each.model_copy(update={"title": _inert(each.title), "cause": _inert(each.cause)})
        for each in news
    ]
    opened = [each for each in safe if each.state == "open"]
    recovered = [each for each in safe if each.state != "open"]
    paragraphs: list[str] = []
    for paragraph in map(_paragraph, [*opened, *recovered]):
        if paragraphs and sum(len(each) + 2 for each in [*paragraphs, paragraph]) > MAX_BODY_LENGTH:
            paragraphs.append(f"And {len(safe) - len(paragraphs):,} more: {overview}")
            break
        paragraphs.append(paragraph)
    return AlertMessage(title=_title(opened, recovered), text="\n\n".join(paragraphs), alerts=safe)


def sample_message(sender: str, link: str, now: datetime) -> AlertMessage:
    words = {"title": "This is a test", "cause": f"It is from {sender}. Nothing is wrong."}
    news = AlertEvent(
        id="test", state="open", kind="test", subject="test", at=now, link=link, **words
    )
    return compose([news], link)


def _title(opened: Sequence[AlertEvent], recovered: Sequence[AlertEvent]) -> str:
    first, more = (opened or recovered)[0], len(opened) + len(recovered) - 1
    return f"{first.title}, and {more:,} more" if more else first.title


def _paragraph(news: AlertEvent) -> str:
    label = "Alert" if news.state == "open" else "Recovered"
    lines = (f"{label} at {news.at:%Y-%m-%d %H:%M:%S} UTC: {news.title}.", news.cause, news.link)
    return "\n".join(filter(None, lines))


def _inert(text: str) -> str:
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).translate(LOOKALIKES).replace("](", "] (")
    return text if len(text) <= MAX_CAUSE_LENGTH else text[: MAX_CAUSE_LENGTH - 1] + "…"
