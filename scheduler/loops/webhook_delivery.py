"""Posts the webhooks that are owed, signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import logging
import threading
import time

import urllib3
from urllib3.exceptions import HTTPError

from crawlplatform.client import root_cause
from crawlplatform.errors import CrawlError, InvalidError
from scheduler.loops.leadership import Leadership
from scheduler.store.auth import secrets
from scheduler.store.results import webhooks
from scheduler.store.tables import Webhook
from scheduler.vault import Vault

logger = logging.getLogger(__name__)

MAX_CONCURRENT_URLS = 32
TIMEOUT_SECONDS = 10


class WebhookDelivery:
    """A thread for each URL, so that a receiver that never answers holds up only its own."""

    def __init__(self, leader: Leadership, vault: Vault, own_url: str) -> None:
        self._leader, self._vault, self._own_url = leader, vault, own_url
        self._busy: set[str] = set()

    def run_once(self) -> None:
        busy = self._busy.copy()
        with self._leader.db.read() as tx:
            urls = webhooks.urls_due(tx, busy, MAX_CONCURRENT_URLS - len(busy))
        for url in urls:
            self._busy.add(url)
            threading.Thread(target=self._serve, args=(url,), daemon=True).start()

    def _serve(self, url: str) -> None:
        try:
            while self._send_one(url):
                pass
        except CrawlError as error:
            logger.warning("Webhooks are held up: %s", error)
        finally:
            self._busy.discard(url)

    def _send_one(self, url: str) -> bool:
        """Return whether there was one, and it was taken."""
        with self._leader.write() as tx:
            if (webhook := webhooks.claim(tx, url)) is None:
                return False
        try:
            with self._leader.write() as tx:
                key = secrets.webhook_key(tx, self._vault, webhook.project)
            error = _post(webhook, self._body(webhook), key)
        except InvalidError as unreadable:
            error = str(unreadable)
        with self._leader.db.write() as tx:  # true whoever leads by now
            webhooks.record_delivery(tx, webhook.id, error)
        return not error

    def _body(self, webhook: Webhook) -> bytes:
        head = {"id": webhook.id, "type": "job.finished", "job": webhook.job_id}
        link = {"items_url": f"{self._own_url}/api/jobs/{webhook.job_id}/items"}
        return json.dumps(head | json.loads(webhook.payload) | link).encode()


def _post(webhook: Webhook, body: bytes, key: str) -> str:
    """Return why it was not taken, or nothing."""
    now = str(int(time.time()))
    secret = base64.b64decode(key.removeprefix("whsec_"))
    digest = hmac.digest(secret, f"{webhook.id}.{now}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": webhook.id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    try:
        with urllib3.PoolManager(retries=False, timeout=TIMEOUT_SECONDS) as pool:
            reply = pool.request("POST", webhook.url, body, headers=headers, preload_content=False)
            reply.close()
    except (HTTPError, ValueError) as error:
        return f"no answer ({root_cause(error)[:200]})"
    return "" if 200 <= reply.status < 300 else f"HTTP {reply.status}"
