"""Posts the pending webhooks, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import time
from collections.abc import Collection, Sequence

from crawlplatform.errors import InvalidError
from scheduler.channels import post_json
from scheduler.loops.leadership import Leadership
from scheduler.loops.outbox import OutboxLoop
from scheduler.store.auth import secrets
from scheduler.store.database import Transaction
from scheduler.store.results import webhooks
from scheduler.store.tables import Webhook
from scheduler.vault import Vault

MAX_CONCURRENT_URLS = 32
TIMEOUT_SECONDS = 10


class WebhookDelivery(OutboxLoop[Webhook]):
    def __init__(self, leader: Leadership, vault: Vault, own_url: str) -> None:
        super().__init__(leader)
        self._vault, self._own_url = vault, own_url

    def _has_messages(self, tx: Transaction) -> bool:
        return tx.find(Webhook, Webhook.next_at.is_not(None)) is not None

    def _due(self, tx: Transaction, busy: Collection[str]) -> Sequence[str]:
        return webhooks.urls_due(tx, busy, MAX_CONCURRENT_URLS - len(busy))

    def _claim(self, tx: Transaction, destination: str) -> Webhook | None:
        return webhooks.claim(tx, destination)

    def _send(self, destination: str, message: Webhook) -> str:
        try:
            with self._leader.write() as tx:
                key = secrets.webhook_key(tx, self._vault, message.project)
        except InvalidError as unreadable:
            return str(unreadable)
        body = self._body(message)
        headers = _signature_headers(message, body, key)
        return post_json(destination, body, headers, timeout=TIMEOUT_SECONDS)

    def _record(self, tx: Transaction, message: Webhook, error: str) -> None:
        webhooks.record_delivery(tx, message.id, error)

    def _body(self, webhook: Webhook) -> bytes:
        head = {"id": webhook.id, "type": "job.finished", "job": webhook.job_id}
        link = {"items_url": f"{self._own_url}/api/jobs/{webhook.job_id}/items"}
        return json.dumps(head | json.loads(webhook.payload) | link).encode()


def _signature_headers(webhook: Webhook, body: bytes, key: str) -> dict[str, str]:
    now = str(int(time.time()))
    secret = base64.b64decode(key.removeprefix("whsec_"))
    digest = hmac.digest(secret, f"{webhook.id}.{now}.".encode() + body, "sha256")
    return {
        "webhook-id": webhook.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
