"""The scheduler's settings, from the environment."""

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from crawlplatform.addresses import Network, networks_in_variable
from crawlplatform.errors import InvalidError
from crawlplatform.protocol import DEFAULT_BOT_NAME
from crawlplatform.proxies.lists import proxies_in_variable
from crawlplatform.rules.proxy import Proxy
from crawlplatform.rules.rates import Rate
from crawlplatform.rules.user_agents import agents_in_variable
from scheduler.channels import Channel, channels_in_variable
from scheduler.policy.specs import MAX_WORKERS
from scheduler.policy.units import parse_duration, parse_size
from scheduler.policy.validation_errors import format_errors

MIN_KEY_LENGTH = 32

Timespan = Annotated[timedelta, BeforeValidator(parse_duration)]


class Config(BaseModel):
    """Each field is read from CRAWL_ and its name in capitals."""

    model_config = {"alias_generator": lambda field: f"CRAWL_{field.upper()}", "frozen": True}

    url: str | None = None
    """Where others reach the schedulers. Webhooks and alerts link to the first."""
    secret_key: str | None = Field(default=None, repr=False, min_length=MIN_KEY_LENGTH)
    database_url: str | None = Field(default=None, repr=False)
    redis_url: str | None = Field(default=None, repr=False, pattern=r"^(rediss?|unix)://")
    archive_url: str | None = Field(default=None, repr=False)
    bot_name: str = Field(default=DEFAULT_BOT_NAME, pattern=r"^[A-Za-z_-]{1,64}$")
    proxies: Annotated[list[Proxy], BeforeValidator(proxies_in_variable)] = []
    proxy_check_url: str | None = Field(default=None, repr=False, pattern=r"^https?://[!-~]+$")
    user_agents: Annotated[list[str], BeforeValidator(agents_in_variable)] = []
    alert_urls: Annotated[list[Channel], BeforeValidator(channels_in_variable)] = []
    low_disk: Annotated[int, BeforeValidator(parse_size)] = parse_size("1GB")
    max_files_size: Annotated[int, BeforeValidator(parse_size)] = parse_size("512MB")
    lost_after: Timespan = timedelta(seconds=60)
    task_timeout: Timespan = timedelta(minutes=10)
    allow_networks: Annotated[list[Network], BeforeValidator(networks_in_variable)] = []
    submit_rate: Rate = "100/s"
    page_workers: int = Field(default=2, ge=1, le=MAX_WORKERS)
    page_idle: Timespan = timedelta(minutes=5)
    deploy_timeout: Timespan = timedelta(seconds=30)
    keep_logs: Timespan = timedelta(days=14)
    keep_jobs: Timespan = timedelta(days=90)
    keep_archives: Timespan = timedelta(days=30)
    keep_releases: int = Field(default=10, ge=1)
    keep_items: Timespan | None = None
    keep_coverage: Timespan | None = None

    @classmethod
    def from_environment(cls, environ: Mapping[str, str] = os.environ) -> Self:
        try:
            return cls.model_validate({name: value for name, value in environ.items() if value})
        except ValidationError as error:
            raise InvalidError(format_errors(error.errors())) from None
