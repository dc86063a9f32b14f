"""Stores the alerts of watches. Nothing is broken, so each is closed from the start."""

from collections.abc import Mapping

from crawlplatform.errors import ConflictError
from scheduler.policy.alerts import AlertKind
from scheduler.policy.watch_reports import WatchReport
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert, Job


def add(tx: Transaction, job: Job, reports: Mapping[str, WatchReport]) -> None:
    """Store an alert for each report. ``reports`` is keyed by the name of the channel's secret."""
    if reports and not replicas.all_have(tx, "0.2.0"):
        raise ConflictError("a scheduler of version 0.1.0 is running, and cannot read such alerts")
    for channel, report in reports.items():
        alert = Alert(kind=AlertKind.WATCH, subject=job.schedule, count=report.count)
        alert.title, alert.cause = report.title(alert.subject), report.cause()
        alert.page = f"/jobs/{job.id}?tab=changes"
        alert.items = [each.item.model_dump() for each in report.examples]
        alert.project, alert.channel_secret = job.project, channel or None
        alert.opened_at = alert.last_at = alert.closed_at = tx.now
        tx.add(alert)
