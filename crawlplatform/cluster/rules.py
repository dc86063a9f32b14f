"""The operator's rules for domains, and the limit that they give a URL."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from crawlplatform.domains import domain_of, host_of

DEFAULT = "*"
UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600}
RATE = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?/ ?([1-9][0-9]{0,3})?(s|m|min|h)")


@lru_cache(maxsize=256)
def interval_of(rate: str) -> float:
    """The seconds between two requests."""
    match = RATE.fullmatch(rate.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f'{rate!r} is not a rate; write one like "10/s", "30/min" or "1/5s"')
    interval = int(match[2] or 1) * UNITS[match[3]] / float(match[1])
    if interval > 3600:
        raise ValueError(f'{rate!r} is slower than "1/h"; pause the domain instead')
    return interval


def _rate(value: object) -> object:
    interval_of(str(value))
    return value


class Rule(BaseModel):
    """What it leaves out comes from its parent domain's rule, and then from the rule ``*``."""

    rate: Annotated[str, BeforeValidator(_rate)] | None = None
    concurrency: int | None = Field(default=None, ge=1, le=10_000)
    paused: bool | None = None


@dataclass(frozen=True)
class Limit:
    domain: str
    rate: str
    concurrency: int
    paused: bool

    @property
    def interval(self) -> float:
        return interval_of(self.rate)


class Rules(BaseModel):
    revision: int = 0
    domains: dict[str, Rule] = {}

    def domain_for(self, url: str) -> str:
        """The registrable domain, unless a rule gives one of its subdomains a limit of its own."""
        host, registrable = host_of(url), domain_of(url)
        while len(host) > len(registrable):
            if host in self.domains:
                return host
            host = host.partition(".")[2]
        return registrable

    def limit_of(self, domain: str) -> Limit:
        labels = domain.split(".")
        names = [*(".".join(labels[start:]) for start in range(len(labels))), DEFAULT]
        rules = [self.domains[name] for name in names if name in self.domains]
        return Limit(
            domain,
            rate=next((rule.rate for rule in rules if rule.rate), "1/s"),
            concurrency=next((rule.concurrency for rule in rules if rule.concurrency), 2),
            paused=any(rule.paused for rule in rules),
        )
