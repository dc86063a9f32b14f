"""Sends new alerts and recoveries to each channel, several in one message."""

import logging
from collections.abc import Collection

from crawlplatform.errors import InvalidError
from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import Sleep
from scheduler.loops.outbox import OutboxLoop
from scheduler.policy.alerts import WatchedItem
from scheduler.policy.messages import AlertEvent, count_for_one_message
from scheduler.services import watch_channels
from scheduler.store.alerts import outbox
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert, AlertNotice
from scheduler.vault import Vault

logger = logging.getLogger(__name__)

Notices = list[tuple[AlertNotice, Alert]]


class AlertDelivery(OutboxLoop[Notices]):
    seconds_between_messages = 10

    def __init__(self, leader: Leadership, config: Config, vault: Vault) -> None:
        super().__init__(leader)
        self._channels = {channel.name: channel for channel in config.alert_urls}
        self._own_url, self._vault = config.url, vault

    def run_once(self) -> Sleep:
        sleep = super().run_once()
        with self._leader.db.read() as tx:
            if not outbox.has_unannounced(tx):
                return sleep
        with self._leader.write() as tx:
            outbox.enqueue(tx, self._channels)
        return None

    def _has_messages(self, tx: Transaction) -> bool:
        return tx.find(AlertNotice) is not None

    def _due(self, tx: Transaction, busy: Collection[str]) -> list[str]:
        names = [*self._channels, *outbox.secret_channels(tx)]
        return [name for name in names if name not in busy and outbox.is_due(tx, name)]

    def _claim(self, tx: Transaction, destination: str) -> Notices:
        waiting = outbox.claim(tx, destination)
        return waiting[: count_for_one_message([self._event(*each) for each in waiting])]

    def _send(self, destination: str, message: Notices) -> str:
        events = [self._event(notice, alert) for notice, alert in message]
        try:
            channel = self._channels.get(destination) or self._own_channel(message[0][1])
        except InvalidError as unusable:
            if not message[0][0].tries:
                logger.warning("Could not send a watch's alert: %s", unusable)
            return str(unusable)
        return channel.announce(events, self._own_url, tries=message[0][0].tries)

    def _record(self, tx: Transaction, message: Notices, error: str) -> None:
        outbox.record_delivery(tx, [notice for notice, _ in message], error)

    def _own_channel(self, alert: Alert) -> Channel:
        project, secret = alert.project or "", alert.channel_secret or ""
        with self._leader.db.read() as tx:
            value = watch_channels.read(tx, self._vault, project, secret)
        return watch_channels.parse(secret, value)

    def _event(self, notice: AlertNotice, alert: Alert) -> AlertEvent:
        event = AlertEvent(
            id=f"alert-{alert.number}",
            state="open",
            kind=alert.kind,
            subject=alert.subject,
            title=alert.title,
            cause=alert.cause,
            at=alert.opened_at,
            link=f"{self._own_url}{alert.page}",
        )
        if alert.items:
            event.count, event.items = alert.count, [WatchedItem(**each) for each in alert.items]
            for item in event.items:
                item.chart = item.chart and f"{self._own_url}{item.chart}"
        if notice.is_recovery and alert.closed_at:
            end = event.closed if alert.is_unresolved else event.recovered
            return end(alert.recovery, alert.closed_at)
        return event
