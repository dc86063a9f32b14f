"""The model of a proxy."""

import base64
from enum import StrEnum
from functools import cached_property
from hashlib import sha256

from pydantic import BaseModel, Field

from crawlplatform.rules.rates import Rate, interval_of

MAX_PROXIES = 10_000


class Tier(StrEnum):
    """The kinds of proxy, cheapest first."""

    DATACENTER = "datacenter"
    RESIDENTIAL = "residential"


class Proxy(BaseModel, frozen=True):
    host: str
    port: int
    login: str = Field(default="", repr=False)  # user:password
    tier: Tier = Tier.DATACENTER
    rate: Rate | None = None

    @cached_property
    def id(self) -> str:
        """The id covers the login, since providers pick the exit node by a part of it."""
        return sha256(f"{self.login}@{self.address}".encode()).hexdigest()[:12]

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def interval(self) -> float:
        return interval_of(self.rate) if self.rate else 0.0

    @property
    def authorization(self) -> str:
        return f"Basic {base64.b64encode(self.login.encode()).decode()}" if self.login else ""

    def __str__(self) -> str:
        return f"***@{self.address}" if self.login else self.address
