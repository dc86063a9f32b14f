"""The rules for domains under `scrapy crawl` and `scrapy shell`, where there is no scheduler."""

import logging
from pathlib import Path

from pydantic import ValidationError
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlplatform.crawl_file import read_crawl_file
from crawlplatform.domains import normal_host
from crawlplatform.errors import InvalidError
from crawlplatform.rules.domain_rules import DEFAULT, Rule

logger = logging.getLogger(__name__)


def local_rules(settings: BaseSettings) -> dict[str, Rule]:
    """The nearest crawl.toml overrules the project's settings, and the command line both."""
    own, kept = _checked(settings.getdict("CRAWL_DOMAINS"), "CRAWL_DOMAINS"), {}
    places = (folder / "crawl.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if path := next(filter(Path.is_file, places), None):
        logger.info("Taking the rules for domains from %s", path)
        kept = _checked(read_crawl_file(path).get("domains", {}), f"{path}: domains")
    is_typed = settings.getpriority("CRAWL_DOMAINS") == SETTINGS_PRIORITIES["cmdline"]
    return kept | own if is_typed else own | kept


def _checked(rules: dict[str, object], source: str) -> dict[str, Rule]:
    checked = {}
    for name, rule in rules.items():
        try:
            domain = name if name == DEFAULT else normal_host(name)
            checked[domain] = Rule.model_validate(rule, extra="forbid")
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join([source, name, *map(str, first["loc"])])
            raise InvalidError(f"{place}: {first['msg']}") from None
        except ValueError as error:
            raise InvalidError(f"{source}: {error}") from None
    return checked
