"""What a crawl is told about the cluster that it runs in."""

from dataclasses import dataclass, field

from crawlplatform.addresses import Network
from crawlplatform.rules.domain_rules import Rules


@dataclass
class CrawlConfig:
    """These are not Scrapy settings, because Scrapy logs those and projects override them."""

    job: str
    bot_name: str
    rules: Rules
    """The heartbeat thread replaces this whenever an operator changes a rule."""
    user_agents: list[str] = field(default_factory=list)
    allow_networks: list[Network] = field(default_factory=list)
