"""What a crawl needs to know about the cluster that it is part of."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

from crawlplatform.addresses import Network, networks_in_variable
from crawlplatform.cluster.agents import agents_in_variable
from crawlplatform.cluster.ledger import Ledger
from crawlplatform.cluster.local_ledger import LocalLedger
from crawlplatform.cluster.local_rules import local_rules
from crawlplatform.cluster.proxy_lists import proxies_in_variable
from crawlplatform.cluster.rules import Rules
from crawlplatform.protocol import DEFAULT_BOT_NAME


@dataclass
class Commons:
    """Kept apart from the settings, which Scrapy copies, logs and lets a project override."""

    ledger: Ledger
    rules: Rules
    """Replaced, by the heartbeat's thread, whenever the operator changes one."""
    job: str
    bot_name: str
    user_agents: list[str]
    allow_networks: list[Network]
    keep_screenshot: Callable[[str, bytes], str]
    """Takes a name and a PNG, blocks, and returns a link."""


_by_crawler: WeakKeyDictionary[Crawler, Commons] = WeakKeyDictionary()


def provide(crawler: Crawler, commons: Commons) -> None:
    _by_crawler[crawler] = commons


def commons_of(crawler: Crawler) -> Commons:
    """An attempt's are provided. Under plain ``scrapy crawl`` they are made here."""
    if crawler not in _by_crawler:
        _by_crawler[crawler] = Commons(
            ledger=open_ledger(os.environ.get("CRAWL_REDIS_URL")),
            rules=Rules(
                domains=local_rules(crawler.settings),
                proxies=proxies_in_variable(os.environ.get("CRAWL_PROXIES", "")),
            ),
            job=f"local-{secrets.token_hex(4)}",
            bot_name=os.environ.get("CRAWL_BOT_NAME") or DEFAULT_BOT_NAME,
            user_agents=agents_in_variable(os.environ.get("CRAWL_USER_AGENTS", "")),
            allow_networks=networks_in_variable(os.environ.get("CRAWL_ALLOW_NETWORKS", "")),
            keep_screenshot=_save_here,
        )
    return _by_crawler[crawler]


def open_ledger(redis_url: str | None) -> Ledger:
    if not redis_url:
        return LocalLedger()
    # Here, because redis is slow to import.
    from crawlplatform.cluster.connection import Connection
    from crawlplatform.cluster.redis_ledger import RedisLedger

    return RedisLedger(Connection(redis_url))


def _save_here(name: str, picture: bytes) -> str:
    path = Path("screenshots", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(picture)
    return str(path)
