"""watchdog.json: the open incidents, and what each channel has yet to be told."""

import logging
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from scheduler.channels import Channel
from scheduler.files import write_private
from scheduler.policy.messages import AlertEvent, compose
from scheduler.watchdog.probes import Observation

logger = logging.getLogger(__name__)

FILE_NAME = "watchdog.json"
MOST_OWED = 200


class Journal(BaseModel):
    format: int = 1
    open: dict[str, AlertEvent] = {}
    owed: dict[str, list[AlertEvent]] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(OSError, ValidationError):  # at worst an alert is repeated
            return cls.model_validate_json((folder / FILE_NAME).read_bytes())
        return cls()

    def save(self, folder: Path) -> None:
        try:
            write_private(folder / FILE_NAME, self.model_dump_json())
        except OSError as error:  # a full disk is no reason to stay silent
            logger.warning("%s cannot be written, so alerts may be repeated: %s", FILE_NAME, error)

    def is_new(self, observation: Observation) -> bool:
        return bool(observation.cause) and observation.subject not in self.open

    def note(
        self, found: Sequence[Observation], channels: Sequence[Channel], url: str, now: datetime
    ) -> None:
        news = []
        for each in found:
            if self.is_new(each):
                news.append(self.open.setdefault(each.subject, _opening(each, url, now)))
            elif not each.cause and (opening := self.open.pop(each.subject, None)):
                news.append(opening.recovered(f"{each.good} again", now))
        # With the pulse at hand every node is looked at, so one that is not has been removed.
        if "loops" in (seen := {each.subject for each in found}):
            gone = {each for each in self.open.keys() - seen if each.startswith("node ")}
            self.open = {
                subject: each for subject, each in self.open.items() if subject not in gone
            }
        self.owed = {
            channel.name: [*self.owed.get(channel.name, []), *news][-MOST_OWED:]
            for channel in channels
        }

    def deliver(self, channels: Sequence[Channel], url: str) -> dict[str, str]:
        """Return, by channel, why it did not take its message."""

        def send(channel: Channel) -> str:
            if not (error := channel.send(compose(self.owed[channel.name], url))):
                self.owed[channel.name] = []
            return error

        due = [channel for channel in channels if self.owed.get(channel.name)]
        with ThreadPoolExecutor(len(due) + 1) as threads:
            outcomes = zip(due, threads.map(send, due), strict=True)
            return {channel.name: error for channel, error in outcomes if error}


def _opening(observation: Observation, url: str, now: datetime) -> AlertEvent:
    host = socket.gethostname()
    return AlertEvent(
        id=f"watchdog-{host}-{observation.subject}-{now:%Y%m%d%H%M%S}".replace(" ", "-"),
        state="open",
        kind="watchdog",
        subject=observation.subject,
        title=observation.bad,
        cause=f"The watchdog on {host} says: {observation.cause}",
        at=now,
        link=url and url + observation.page,
    )
