"""watchdog.json, which holds the open incidents and each channel's undelivered alerts."""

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
from scheduler.watchdog.probes import ProbeResult

logger = logging.getLogger(__name__)

FILE_NAME = "watchdog.json"
MAX_UNDELIVERED = 200
RESERVED_BYTES = 32 * 1024


class WatchdogState(BaseModel):
    format: int = 1
    open: dict[str, AlertEvent] = {}
    owed: dict[str, list[AlertEvent]] = {}  # undelivered alerts, by channel

    @classmethod
    def read(cls, folder: Path) -> Self:
        with suppress(OSError, ValidationError):  # at worst an alert is repeated
            return cls.model_validate_json((folder / FILE_NAME).read_bytes())
        return cls()

    def save(self, folder: Path) -> None:
        """The file is padded, so that on a full disk it can be rewritten in the space it has."""
        path, text = folder / FILE_NAME, self.model_dump_json().ljust(RESERVED_BYTES)
        try:
            write_private(path, text)
        except OSError:
            _overwrite(path, text)

    def is_new(self, result: ProbeResult) -> bool:
        return bool(result.cause) and result.subject not in self.open

    def record(
        self, found: Sequence[ProbeResult], channels: Sequence[Channel], url: str, now: datetime
    ) -> None:
        events = []
        for each in found:
            if self.is_new(each):
                events.append(self.open.setdefault(each.subject, _open_event(each, url, now)))
            elif not each.cause and (opening := self.open.pop(each.subject, None)):
                events.append(opening.recovered(f"{each.ok_title} again", now))
        # If the schedulers' heartbeats were read, every node was probed. So a node without a result
        # has been removed.
        if "loops" in (seen := {each.subject for each in found}):
            gone = {each for each in self.open.keys() - seen if each.startswith("node ")}
            self.open = {
                subject: each for subject, each in self.open.items() if subject not in gone
            }
        self.owed = {
            channel.name: [*self.owed.get(channel.name, []), *events][-MAX_UNDELIVERED:]
            for channel in channels
        }

    def deliver(self, channels: Sequence[Channel], url: str) -> dict[str, str]:
        """Send each channel its undelivered alerts. Return the errors, by channel."""

        def send(channel: Channel) -> str:
            if not (error := channel.send(compose(self.owed[channel.name], url))):
                self.owed[channel.name] = []
            return error

        due = [channel for channel in channels if self.owed.get(channel.name)]
        with ThreadPoolExecutor(len(due) + 1) as threads:
            outcomes = zip(due, threads.map(send, due), strict=True)
            return {channel.name: error for channel, error in outcomes if error}


def _overwrite(path: Path, text: str) -> None:
    try:
        with path.open("r+b") as file:
            file.write(text.encode().rstrip().ljust(path.stat().st_size))
    except OSError as error:  # the alerts must go out all the same
        logger.warning("%s cannot be written, so alerts may be repeated: %s", FILE_NAME, error)


def _open_event(result: ProbeResult, url: str, now: datetime) -> AlertEvent:
    host = socket.gethostname()
    return AlertEvent(
        id=f"watchdog-{host}-{result.subject}-{now:%Y%m%d%H%M%S}".replace(" ", "-"),
        state="open",
        kind="watchdog",
        subject=result.subject,
        title=result.failed_title,
        cause=f"The watchdog on {host} says: {result.cause}",
        at=now,
        link=url and url + result.page,
    )
