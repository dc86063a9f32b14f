"""Tells each channel of the alerts that it has not heard of, several to a message."""

import logging
import threading
import time

from crawlplatform.errors import CrawlError
from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.loops.leadership import Leadership
from scheduler.policy.messages import AlertEvent, compose
from scheduler.store.alerts import outbox
from scheduler.store.tables import Alert, AlertNotice

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_MESSAGES = 10


class AlertDelivery:
    """A thread for each channel, so that one that never answers holds up only itself."""

    def __init__(self, leader: Leadership, config: Config) -> None:
        self._leader, self._channels, self._own_url = leader, config.alert_urls, config.url
        self._busy: set[Channel] = set()

    def run_once(self) -> None:
        idle = [channel for channel in self._channels if channel not in self._busy]
        with self._leader.db.read() as tx:
            has_news = outbox.has_unannounced(tx)
            due = [channel for channel in idle if outbox.is_due(tx, channel.name)]
        if has_news:
            with self._leader.write() as tx:
                outbox.enqueue(tx, [channel.name for channel in self._channels])
        for channel in due:
            self._busy.add(channel)
            threading.Thread(target=self._serve, args=(channel,), daemon=True).start()

    def _serve(self, channel: Channel) -> None:
        try:
            if self._send(channel):
                time.sleep(SECONDS_BETWEEN_MESSAGES)
        except CrawlError as error:
            logger.warning("Alerts are held up: %s", error)
        finally:
            self._busy.discard(channel)

    def _send(self, channel: Channel) -> bool:
        """Return whether there was a message, and it was taken."""
        with self._leader.write() as tx:
            if not (taken := outbox.claim(tx, channel.name)):
                return False
        error = channel.send(
            compose([self._news(*each) for each in taken], f"{self._own_url}/alerts")
        )
        if error and not taken[0][0].tries:
            logger.warning(
                "%s did not take an alert, which will be sent again: %s", channel.name, error
            )
        with self._leader.db.write() as tx:  # true whoever leads by now
            outbox.record_delivery(tx, [notice for notice, _ in taken], error)
        return not error

    def _news(self, notice: AlertNotice, alert: Alert) -> AlertEvent:
        news = AlertEvent(
            id=f"alert-{alert.number}",
            state="open",
            kind=alert.kind,
            subject=alert.subject,
            title=alert.title,
            cause=alert.cause,
            at=alert.opened_at,
            link=f"{self._own_url}{alert.page}",
        )
        if notice.is_recovery and alert.closed_at:
            return news.recovered(alert.recovery, alert.closed_at)
        return news
