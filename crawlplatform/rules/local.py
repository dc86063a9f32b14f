"""Loads the domain rules under `scrapy crawl` and `scrapy shell`, where there is no scheduler."""

import logging
from pathlib import Path

from pydantic import ValidationError
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from crawlplatform.crawl_file import read_crawl_file
from crawlplatform.domains import normalize_host
from crawlplatform.errors import InvalidError
from crawlplatform.rules.domain_rules import DEFAULT, Rule, check_rule_fits

logger = logging.getLogger(__name__)


def local_rules(settings: BaseSettings) -> dict[str, Rule]:
    """The nearest crawl.toml overrides the project's settings. The command line overrides both."""
    from_settings = _validate(settings.getdict("CRAWL_DOMAINS"), "CRAWL_DOMAINS")
    from_file = {}
    places = (folder / "crawl.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if path := next(filter(Path.is_file, places), None):
        logger.info("Taking the rules for domains from %s", path)
        from_file = _validate(read_crawl_file(path).get("domains", {}), f"{path}: domains")
    is_cmdline = settings.getpriority("CRAWL_DOMAINS") == SETTINGS_PRIORITIES["cmdline"]
    return from_file | from_settings if is_cmdline else from_settings | from_file


def _validate(rules: dict[str, object], source: str) -> dict[str, Rule]:
    valid = {}
    for name, rule in rules.items():
        try:
            domain = name if name == DEFAULT else normalize_host(name)
            valid[domain] = Rule.model_validate(rule, extra="forbid")
            check_rule_fits(domain, valid[domain])
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join([source, name, *map(str, first["loc"])])
            raise InvalidError(f"{place}: {first['msg']}") from None
        except ValueError as error:
            raise InvalidError(f"{source}: {error}") from None
    return valid
