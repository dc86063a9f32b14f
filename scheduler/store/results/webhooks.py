"""The outbox of webhooks. Each is stored in the transaction that ends its job."""

import json
import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta
from urllib.parse import urlsplit

from sqlalchemy import delete, func, select

from crawlplatform.backoff import exponential
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.store.alerts import alerts
from scheduler.store.columns import format_timestamp
from scheduler.store.database import Transaction
from scheduler.store.tables import Job, Webhook

# If its sender dies, a webhook is due again after this.
LEASE = timedelta(seconds=30)
# How long a webhook waits for the counts of its job's changes, before it is sent without them.
WAIT_FOR_CHANGES = timedelta(seconds=15)
MAX_RETRY_SECONDS = 600
TRIES_BEFORE_ALERT = 5
JOB_FIELDS = (
    *("project", "spider", "version", "schedule", "replay_of", "state", "reason", "message"),
    *("tasks_of", "left_out", "complete", "items"),
)


def enqueue(tx: Transaction, job: Job, url: str, *, awaits_changes: bool = False) -> None:
    payload = {name: getattr(job, name) for name in JOB_FIELDS}
    for name in ("planned_at", "as_of", "fetched_at", "finished_at"):
        payload[name] = (moment := getattr(job, name)) and format_timestamp(moment)
    ids = {"id": f"evt_{secrets.token_hex(12)}", "job_id": job.id, "project": job.project}
    text = json.dumps(payload | {"changes": None})
    next_at = tx.now + WAIT_FOR_CHANGES if awaits_changes else tx.now
    tx.add(Webhook(**ids, url=url, payload=text, created_at=tx.now, next_at=next_at))


def release(tx: Transaction, job: Job, changes: dict[str, int] | None) -> None:
    """End a webhook's wait. One that has been tried keeps its body, since it may have arrived."""
    query = select(Webhook).where(Webhook.job_id == job.id, Webhook.tries == 0)
    for webhook in tx.scalars(query.with_for_update()).all():
        if webhook.next_at == webhook.created_at + WAIT_FOR_CHANGES:
            webhook.payload = json.dumps(json.loads(webhook.payload) | {"changes": changes})
            webhook.next_at = tx.now


def urls_due(tx: Transaction, busy: Collection[str], limit: int) -> Sequence[str]:
    query = select(Webhook.url).where(Webhook.next_at <= tx.now, Webhook.url.not_in(busy))
    oldest_first = query.group_by(Webhook.url).order_by(func.min(Webhook.next_at))
    return tx.scalars(oldest_first.limit(limit)).all()


def claim(tx: Transaction, url: str) -> Webhook | None:
    query = select(Webhook).where(Webhook.next_at <= tx.now, Webhook.url == url)
    if webhook := tx.scalar(query.order_by(Webhook.next_at).limit(1).with_for_update()):
        webhook.next_at = tx.now + LEASE
    return webhook


def record_delivery(tx: Transaction, webhook_id: str, error: str) -> None:
    if (webhook := tx.lock(Webhook, Webhook.id == webhook_id)) is None:
        return
    pause = timedelta(seconds=exponential(webhook.tries + 1, first=1, maximum=MAX_RETRY_SECONDS))
    webhook.tries, webhook.error = webhook.tries + 1, error
    webhook.next_at = tx.now + pause if error else None
    host = urlsplit(webhook.url).netloc[:253]
    if error and webhook.tries >= TRIES_BEFORE_ALERT:
        title, cause = (
            f"{host} is not taking webhooks",
            f"The webhook of job {webhook.job_id} got {error}.",
        )
        alerts.report(
            tx, Incident(AlertKind.WEBHOOK_FAILING, host, title, cause, f"/jobs/{webhook.job_id}")
        )
    elif not error and webhook.tries > TRIES_BEFORE_ALERT:
        alerts.close(tx, [AlertKind.WEBHOOK_FAILING], host)


def for_job(tx: Transaction, job: Job) -> Sequence[Webhook]:
    query = select(Webhook).where(Webhook.job_id == job.id).order_by(Webhook.created_at)
    return tx.scalars(query).all()


def delete_all(tx: Transaction, job: Job) -> None:
    tx.execute(delete(Webhook).where(Webhook.job_id == job.id))
