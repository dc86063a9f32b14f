"""The parts of an attempt, for the components that Scrapy builds with only a crawler in hand."""

from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler

from crawlplatform.attempt.heartbeat import Pulse
from crawlplatform.attempt.outcomes import Witness
from crawlplatform.attempt.scheduler_client import Link
from crawlplatform.protocol import Launch

if TYPE_CHECKING:
    from crawlplatform.archive.writer import Writer


@dataclass(frozen=True)
class Context:
    launch: Launch
    link: Link
    pulse: Pulse
    witness: Witness
    archive: "Writer | None"


_by_crawler: WeakKeyDictionary[Crawler, Context] = WeakKeyDictionary()


def attach(crawler: Crawler, context: Context) -> None:
    _by_crawler[crawler] = context


def context_of(crawler: Crawler) -> Context | None:
    """None under plain ``scrapy crawl``."""
    return _by_crawler.get(crawler)
