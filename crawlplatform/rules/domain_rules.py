"""The operator's rules for domains, and the limit that they give a URL."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.domains import domain_of, host_of
from crawlplatform.errors import InvalidError
from crawlplatform.rules.certificates import normalize_pem
from crawlplatform.rules.proxy import Proxy
from crawlplatform.rules.rates import Rate, interval_of
from crawlplatform.versions import Since

DEFAULT = "*"
# These describe one connection or one body, so a fixed value would break requests.
RESERVED_HEADERS = re.compile(
    r"host|connection|content-length|transfer-encoding|upgrade|proxy-.*", re.IGNORECASE
)
MAX_PEM_LENGTH = 32_768
PemCertificates = Annotated[str, Field(max_length=MAX_PEM_LENGTH), AfterValidator(normalize_pem)]


def _validate_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or RESERVED_HEADERS.fullmatch(name):
            raise ValueError(f"{name[:64]!r} is not a header that a rule can set")
        if not re.fullmatch(r"[ -~]{0,4096}", value):
            raise ValueError(f"{name} must be one line of up to 4,096 ASCII characters")
    return headers


Headers = Annotated[dict[str, str], Field(max_length=32), AfterValidator(_validate_headers)]
EscalationStep = Literal["browser", "residential"]


class Rule(BaseModel):
    """A domain's rule. Unset keys come from its parent domain's rule, then from the rule ``*``."""

    rate: Rate | None = None
    concurrency: int | None = Field(default=None, ge=1, le=10_000)
    paused: bool | None = None
    headers: Headers | None = Field(default=None, repr=False)
    ladder: list[EscalationStep] | None = Field(
        default=None, description="The steps to try, in order, when a request is blocked."
    )
    trust: Annotated[PemCertificates | None, Since("0.2.0")] = Field(
        default=None,
        repr=False,
        description="Certificates, as PEM, to trust for this domain besides the public ones.",
    )


def check_rule_fits(name: str, rule: Rule) -> None:
    if name == DEFAULT and rule.trust:
        raise InvalidError(
            f"trust: the rule {DEFAULT} cannot have it; put it in the rule of the domain that uses "
            "the certificate"
        )


def rule_names_for(host: str) -> list[str]:
    """Return the names of the rules that can apply to a host, nearest first."""
    labels = host.split(".")
    return [*(".".join(labels[start:]) for start in range(len(labels))), DEFAULT]


@dataclass(frozen=True)
class DomainLimit:
    domain: str
    rate: str
    concurrency: int
    paused: bool

    @property
    def interval(self) -> float:
        return interval_of(self.rate)


class Rules(BaseModel):
    """The configuration that an operator can change while a job is running."""

    revision: int = 0
    domains: dict[str, Rule] = {}
    proxies: list[Proxy] = []

    def domain_for(self, url: str) -> str:
        """The registrable domain, unless a rule gives one of its subdomains a limit of its own."""
        host, registrable = host_of(url), domain_of(url)
        while len(host) > len(registrable):
            if host in self.domains:
                return host
            host = host.partition(".")[2]
        return registrable

    def limit_of(self, domain: str) -> DomainLimit:
        rules = self._matching_rules(domain)
        return DomainLimit(
            domain,
            rate=next((rule.rate for rule in rules if rule.rate), "1/s"),
            concurrency=next((rule.concurrency for rule in rules if rule.concurrency), 2),
            paused=any(rule.paused for rule in rules),
        )

    def headers_of(self, domain: str) -> dict[str, str]:
        nearest_last = (rule.headers or {} for rule in reversed(self._matching_rules(domain)))
        return {name.title(): value for each in nearest_last for name, value in each.items()}

    def escalation_steps_of(self, domain: str) -> list[EscalationStep]:
        stated = (rule.ladder for rule in self._matching_rules(domain) if rule.ladder is not None)
        return next(stated, ["browser"])

    def trusted_for(self, host: str) -> str:
        """Return the PEM certificates of the nearest rule that has any, or ""."""
        return next((rule.trust for rule in self._matching_rules(host) if rule.trust), "")

    def _matching_rules(self, domain: str) -> list[Rule]:
        return [self.domains[name] for name in rule_names_for(domain) if name in self.domains]
