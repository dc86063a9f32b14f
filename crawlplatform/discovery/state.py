"""What one process remembers about the crawl of a site."""

from collections import defaultdict
from dataclasses import dataclass, field

from crawlplatform.discovery.depths import KnownDepths
from crawlplatform.discovery.file_links import FileGroups
from crawlplatform.discovery.traps import TrapDetector
from crawlplatform.links import SeenLinks


@dataclass
class SiteState:
    """On a frontier any of this may be forgotten, which costs requests but loses no page."""

    links: SeenLinks = field(default_factory=SeenLinks)
    depths: KnownDepths = field(default_factory=KnownDepths)
    traps: TrapDetector = field(default_factory=TrapDetector)
    files: FileGroups = field(default_factory=FileGroups)
    hosts: set[str] = field(default_factory=set)
    """Those whose sitemaps have been asked for."""
    listed: dict[str, int] = field(default_factory=dict)
    """The depth of each URL that a sitemap has listed and that is yet to be requested."""
    canonical_pages: SeenLinks = field(default_factory=SeenLinks)
    """Pages that name no other page as their canonical one."""
    fetched: dict[bytes, int] = field(default_factory=dict)
    """Without a frontier, the least depth at which each page was parsed, by its fingerprint."""
    queued: dict[str, set[bytes]] = field(default_factory=lambda: defaultdict(set))
    """Without a frontier or a task, the fingerprints that count against each budget."""
