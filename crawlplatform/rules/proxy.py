"""The model of a proxy."""

import base64
from enum import StrEnum
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from crawlplatform.rules.proxy_tier import Tier
from crawlplatform.rules.rates import Rate, interval_of
from crawlplatform.versions import Since

MAX_PROXIES = 10_000

# A proxy that can never be reached. A job of any version that has only this one waits, where with
# an empty pool it would connect directly.
UNREACHABLE: dict[str, Any] = {"host": "no-usable-proxy.invalid", "port": 1, "login": ""}


class Scheme(StrEnum):
    """The protocol that a proxy speaks. Each carries requests to both HTTP and HTTPS sites."""

    HTTP = "http"
    HTTPS = "https"
    SOCKS5 = "socks5"


class Proxy(BaseModel, frozen=True):
    host: str
    port: int
    login: str = Field(default="", repr=False)  # user:password
    tier: Tier = Tier.DATACENTER
    rate: Rate | None = None
    scheme: Annotated[Scheme, Since("0.2.0")] = Scheme.HTTP
    label: Annotated[str, Since("0.2.0")] = ""

    @cached_property
    def id(self) -> str:
        """The id covers the login, since providers pick the exit node by a part of it."""
        return sha256(f"{self._prefix}{self.login}@{self.address}".encode()).hexdigest()[:12]

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def interval(self) -> float:
        return interval_of(self.rate) if self.rate else 0.0

    @property
    def authorization(self) -> str:
        return f"Basic {base64.b64encode(self.login.encode()).decode()}" if self.login else ""

    @property
    def _prefix(self) -> str:
        return "" if self.scheme == Scheme.HTTP else f"{self.scheme}://"

    def __str__(self) -> str:
        return f"{self._prefix}{'***@' if self.login else ''}{self.address}"

    @model_serializer(mode="wrap")
    def _hide_endpoint(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """Version 0.1.0 ignores ``scheme``, and would send the login as plain HTTP.

        So in JSON, any other proxy looks unreachable, and its real address is under ``endpoint``.
        """
        fields = serialize(self)
        if self.scheme == Scheme.HTTP:
            return fields
        return fields | UNREACHABLE | {"endpoint": {name: fields[name] for name in UNREACHABLE}}

    @model_validator(mode="before")
    @classmethod
    def _restore_endpoint(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and isinstance(fields.get("endpoint"), dict)):
            return fields
        return {name: fields[name] for name in fields.keys() - {"endpoint"}} | fields["endpoint"]


PLACEHOLDER = Proxy(**UNREACHABLE)
