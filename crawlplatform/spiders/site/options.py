"""The options of ``site``: its arguments, which a task's columns may override."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from crawlplatform.discovery.path_globs import PathGlobs
from crawlplatform.extract.fields import EXTRACTS
from crawlplatform.spiders.arguments import choices, column, flag, whole_number
from crawlplatform.task import Task

DEFAULT_DEPTH = 25
READERS: dict[str, Callable[[str, object], Any]] = {
    "depth": partial(whole_number, minimum=0),
    "max_pages": partial(whole_number, minimum=1),
    "extract": partial(choices, allowed=EXTRACTS),
    "include": PathGlobs.parse,
    "exclude": PathGlobs.parse,
    "nofollow": flag,
    "canonical": flag,
    "sitemaps": flag,
}


@dataclass(frozen=True)
class SiteOptions:
    depth: int | None = None
    """The user's own depth is the crawl's scope. Without one, DEFAULT_DEPTH is a safety limit."""
    max_pages: int = 100_000
    extract: tuple[str, ...] = ()
    include: PathGlobs | None = None
    exclude: PathGlobs | None = None
    nofollow: bool = False
    canonical: bool = False
    sitemaps: bool = True

    def updated(self, **values: object) -> Self:
        """Raise ValueError for a bad value. An empty one changes nothing."""
        given = {name: value for name, value in values.items() if value not in (None, "")}
        return replace(self, **{name: READERS[name](name, value) for name, value in given.items()})

    def allows(self, url: str) -> bool:
        """Whether ``include`` and ``exclude`` leave a URL of the site within the crawl's scope."""
        is_included = self.include is None or self.include.match(url)
        return is_included and not (self.exclude and self.exclude.match(url))

    def for_task(self, task: Task | None) -> Self:
        if not (task and task.data):
            return self
        return self.updated(**{name: column(task, name) for name in READERS})
