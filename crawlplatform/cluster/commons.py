"""What a crawl needs to know about the cluster that it is part of."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

from crawlplatform.addresses import Network, networks_in_variable
from crawlplatform.cluster.backend import Backend, open_backend
from crawlplatform.protocol import DEFAULT_BOT_NAME
from crawlplatform.proxies.lists import proxies_in_variable
from crawlplatform.rules.domain_rules import Rules
from crawlplatform.rules.local import local_rules
from crawlplatform.rules.user_agents import agents_in_variable


@dataclass
class Commons:
    """Kept apart from the settings, which Scrapy copies, logs and lets a project override."""

    ledger: Backend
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
            ledger=open_backend(os.environ.get("CRAWL_REDIS_URL")),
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


def _save_here(name: str, picture: bytes) -> str:
    path = Path("screenshots", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(picture)
    return str(path)
