"""What runs inside a crawl: the add-on, the attempt's runtime and the built-in spiders.

``Client`` is for programs outside of a crawl.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crawlplatform.addon import Addon
    from crawlplatform.links import new_links
    from crawlplatform.sdk.client import Client
    from crawlplatform.sdk.job import IncompleteDataWarning, Job, JobFailedError
    from crawlplatform.task import Task
    from crawlplatform.workers.tasks.spider import TaskSpider

__version__ = "0.2.0"
__all__ = [
    "Addon",
    "Client",
    "IncompleteDataWarning",
    "Job",
    "JobFailedError",
    "Task",
    "TaskSpider",
    "new_links",
]

_MODULES = {
    "Addon": "crawlplatform.addon",
    "Client": "crawlplatform.sdk.client",
    "IncompleteDataWarning": "crawlplatform.sdk.job",
    "Job": "crawlplatform.sdk.job",
    "JobFailedError": "crawlplatform.sdk.job",
    "Task": "crawlplatform.task",
    "TaskSpider": "crawlplatform.workers.tasks.spider",
    "new_links": "crawlplatform.links",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the scheduler and crawlctl never pay for importing Scrapy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
