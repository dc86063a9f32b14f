"""The tiers of the proxy pool. ``crawlctl`` imports this at its start, so it needs no pydantic."""

from enum import StrEnum


class Tier(StrEnum):
    """The kinds of proxy, cheapest first."""

    DATACENTER = "datacenter"
    RESIDENTIAL = "residential"
