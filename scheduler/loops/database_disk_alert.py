"""Sends the alert about the database's full disk from memory, since it cannot be stored."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from crawlplatform.backoff import exponential
from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.loops.leadership import Leadership
from scheduler.policy.alerts import RECOVERY_MESSAGES, Incident
from scheduler.policy.messages import AlertEvent
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts
from scheduler.store.alerts.outbox import MAX_RETRY_SECONDS

logger = logging.getLogger(__name__)

MAX_UNSENT = 100


@dataclass
class _Outbox:
    channel: Channel
    events: list[AlertEvent] = field(default_factory=list)
    tries: int = 0
    due_at: float = 0


class DatabaseDiskAlert:
    """Runs on every replica, because none can take the lease while the disk is full."""

    def __init__(self, leader: Leadership, config: Config, checks: SelfChecks) -> None:
        self._leader, self._checks, self._url = leader, checks, config.url
        self._outboxes = [_Outbox(channel) for channel in config.alert_urls]
        self._open: tuple[Incident, AlertEvent] | None = None

    def run_once(self) -> None:
        full, now = self._checks.full_database(), datetime.now(UTC)
        try:
            if full and not self._open:
                self._report(full.incident(), now)
            elif self._open and not full:
                self._close(*self._open, now)
        finally:
            due = [box for box in self._outboxes if box.events and box.due_at <= time.monotonic()]
            with ThreadPoolExecutor(len(due) + 1) as threads:
                list(threads.map(self._send, due))

    def _report(self, incident: Incident, now: datetime) -> None:
        event = AlertEvent(
            id=f"database-disk-{self._leader.name}-{now:%Y%m%d%H%M%S}",
            state="open",
            kind=incident.kind,
            subject=incident.subject,
            title=incident.title,
            cause=incident.cause,
            at=now,
            link=f"{self._url}{incident.page}",
        )
        self._open = incident, event
        self._announce(event)

    def _close(self, incident: Incident, opening: AlertEvent, now: datetime) -> None:
        recovery = RECOVERY_MESSAGES[incident.kind].format(incident.subject)
        self._open = None
        self._announce(opening.recovered(recovery, now))
        if self._leader.leads():
            with self._leader.write() as tx:
                stored = replace(incident, kind=alerts.disk_full_kind(tx))
                alerts.record_past(tx, stored, lasted=now - opening.at)

    def _announce(self, event: AlertEvent) -> None:
        logger.warning("%s. %s", event.title, event.cause)
        for outbox in self._outboxes:
            outbox.events = [*outbox.events, event][-MAX_UNSENT:]

    def _send(self, outbox: _Outbox) -> None:
        if not outbox.channel.announce(outbox.events, self._url, tries=outbox.tries):
            outbox.events, outbox.tries = [], 0
            return
        outbox.tries += 1
        pause = exponential(outbox.tries, first=2, maximum=MAX_RETRY_SECONDS)
        outbox.due_at = time.monotonic() + pause
