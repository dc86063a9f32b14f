"""Job and schedule specs as users write them, in the API and in crawl.toml alike.

A new field needs ``crawlplatform.versions.Since``: see "Adding a key" in docs/development.md.
"""

import re
from datetime import timedelta
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crawlplatform.errors import InvalidError
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, HTTP
from crawlplatform.task_files.entries import entry_from_json
from crawlplatform.versions import Since
from scheduler.policy import documents, watch_rules
from scheduler.policy.check_specs import Checks
from scheduler.policy.spec_types import (
    Argument,
    ArgumentName,
    Duration,
    FieldName,
    Key,
    Label,
    Name,
    SecretName,
    Setting,
    Share,
    Size,
    StrictModel,
    check_depth,
    check_name,
    check_spider_name,
)
from scheduler.policy.states import CatchUp, RepairMode
from scheduler.policy.timing import CronTrigger, IntervalTrigger, ShiftedTrigger, Trigger
from scheduler.policy.units import parse_duration
from scheduler.policy.watch_rules import Watch

DEFAULT_PROJECT = "crawlplatform"
MAX_WORKERS = 256
MAX_INLINE_TASKS = 10_000


def _webhook(url: str) -> str:
    parts = urlsplit(url)
    if not (re.fullmatch(r"https?://[!-~]{1,500}", url) and parts.hostname and parts.port != 0):
        raise ValueError("give a URL of up to 500 characters, such as https://example.com/hook")
    if "@" in parts.netloc:
        raise ValueError("the URL may not contain a login; check the webhook's signature instead")
    return url


def _tasks(tasks: str | list[Any] | None, info: ValidationInfo) -> str | list[Any] | None:
    if not isinstance(tasks, list):
        return None if tasks is None else check_name(tasks)
    if not 0 < len(tasks) <= MAX_INLINE_TASKS:
        raise ValueError(f"give 1 to {MAX_INLINE_TASKS:,} here, or save more as a list")
    for number, task in enumerate(tasks, 1):
        try:
            entry_from_json(check_depth(task), "", f"tasks: number {number}")
        except InvalidError as error:
            if info.context == documents.STORED:  # loading sets aside only what pydantic refuses
                raise ValueError(str(error)) from None
            raise
    return tasks


class DomainSpec(StrictModel, Rule):
    """A domain's rule. If ``paused`` is left out, it keeps its current value."""


class Revisit(StrictModel):
    """Makes each job take only the tasks whose data is most likely to be out of date."""

    share: Annotated[Share, Since("0.2.0")] = Field(gt=0, description="Of the tasks, for each job.")
    max_age: Annotated[Duration | None, Since("0.2.0")] = Field(
        default=None, description="No task waits longer than this."
    )


class JobSpec(StrictModel):
    project: Name = DEFAULT_PROJECT
    spider: Annotated[str, AfterValidator(check_spider_name)]
    args: dict[ArgumentName, Argument] = {}
    settings: dict[Key, Setting] = {}
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000, description="Higher goes first.")
    labels: list[Label] = Field(
        default=[], max_length=10, description="Labels that its node must have."
    )
    workers: int = Field(default=1, ge=1, le=MAX_WORKERS, description="Attempts at once.")
    resume: bool | None = Field(default=None, description="By default, the spider decides.")
    retries: int = Field(default=2, ge=0, le=100)
    timeout: Duration | None = Field(default=None, description="The limit for each attempt.")
    stall_after: Duration = "10m"
    memory: Size = "1.5GB"
    engine: Name | None = Field(
        default=None, description="http, browser, auto, or the project's own."
    )
    proxy: Literal["auto", "none", "datacenter", "residential"] | None = Field(
        default=None, description="By default, the project's choice, or else auto."
    )
    screenshot: bool = False
    tasks: Annotated[str | list[Any] | None, AfterValidator(_tasks)] = Field(
        default=None, description="The name of a saved list; or keys, or objects with a `key`."
    )
    batch_size: int = Field(default=15, ge=1, le=1000, description="Tasks that an attempt claims.")
    revisit: Annotated[Revisit | None, Since("0.2.0")] = None
    checks: Checks = Checks()
    key: FieldName | Annotated[list[FieldName], Field(min_length=1, max_length=8)] | None = Field(
        default=None, description="The field, or fields, that tell items apart from job to job."
    )
    volatile: list[FieldName] = Field(
        default=[], max_length=100, description="Fields whose changes do not count."
    )
    archive: bool = Field(default=False, description="Keep the responses, for a replay.")
    incremental: Annotated[bool, Since("0.2.0")] = Field(
        default=False, description="Fetch only the pages that have changed. It turns archive on."
    )
    secrets: list[SecretName] = Field(
        default=[], max_length=100, description="Project secrets to put in the job's environment."
    )
    on_finish: Annotated[str, AfterValidator(_webhook)] | None = Field(
        default=None, description="Where to post a signed webhook when the job ends."
    )

    @field_validator("labels")
    @classmethod
    def _in_order(cls, labels: list[str]) -> list[str]:
        return sorted(set(labels))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.incremental:
            self.archive = True
        # A partly read spec lacks values, and is validated again whenever a view includes it.
        if not documents.unknown_keys(self):
            self._check_combinations()
        return self

    def _check_combinations(self) -> None:
        if self.needs_frontier and self.resume is False:
            raise ValueError("workers share a frontier, which resume = false forbids; remove one")
        if self.screenshot and self.engine not in (None, AUTO, BROWSER):
            raise ValueError("screenshot needs the browser; remove it, or engine")
        if self.project == DEFAULT_PROJECT and self.engine not in (None, AUTO, BROWSER, HTTP):
            raise ValueError(f"engine: there is no {self.engine!r}; use auto, http or browser")
        if self.revisit and not self.tasks:
            raise ValueError("revisit chooses among tasks; add tasks, or remove it")
        if self.volatile and not (self.key or self.revisit):
            raise ValueError("volatile has no effect without a key; add one, or remove it")

    @property
    def key_fields(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else self.key or []

    @property
    def is_site(self) -> bool:
        """Whether it runs the built-in spider ``site``."""
        return (self.project, self.spider) == (DEFAULT_PROJECT, "site")

    @property
    def uncompared(self) -> list[str]:
        """The fields whose changes do not count. A page's depth depends on the order of replies."""
        return [*self.volatile, "depth"] if self.is_site else self.volatile

    @property
    def needs_frontier(self) -> bool:
        return not self.tasks and (self.workers > 1 or bool(self.resume))

    def job_spec(self) -> "JobSpec":
        """Return the spec without the fields that a subclass adds."""
        return documents.convert(self, JobSpec)


class ScheduleSpec(JobSpec):
    cron: str | None = Field(default=None, max_length=500, examples=["0 * * * *"])
    every: Duration | None = None
    after: Name | None = Field(default=None, description="Run when that schedule succeeds.")
    timezone: str = Field(default="UTC", max_length=64)
    spread: Annotated[Duration | None, Since("0.2.0")] = Field(
        default=None, description="Run later by an offset within this time, fixed by the name."
    )
    catch_up: CatchUp = CatchUp.LATEST
    fresh_within: Duration | None = Field(
        default=None, description="Alert when no job has succeeded for this long."
    )
    alert_after: int = Field(
        default=3, ge=0, le=1000, description="Alert after this many failures in a row; 0 is never."
    )
    alert_gaps: bool = Field(default=True, description="Alert on missed and skipped windows.")
    watch: Annotated[list[Watch], Since("0.2.0")] = Field(
        default=[], max_length=watch_rules.MAX_WATCHES, description="Alerts on the items' changes."
    )
    repair: Annotated[RepairMode, Since("0.2.0")] = Field(
        default=RepairMode.PROPOSE, description="What to do when selectors break. It needs archive."
    )
    paused: bool | None = Field(default=None, description="If left out, it keeps its value.")

    def _check_combinations(self) -> None:
        super()._check_combinations()
        if [self.cron, self.every, self.after].count(None) != 2:
            raise ValueError(
                'give one of cron, such as "0 * * * *", every, such as "15m", and after'
            )
        if not self.cron and self.timezone != "UTC":
            other = "every" if self.every else "after"
            raise ValueError(f"timezone has no effect on {other}; remove it, or use cron")
        if self.spread and self.after:
            raise ValueError("spread has no effect on after; remove it")
        if self.repair == RepairMode.APPLY and not self.archive:
            raise ValueError("repair works from archived pages; set archive = true, or remove it")
        watch_rules.check_against_schedule(self)

    @property
    def channels(self) -> list[str]:
        """The names of the secrets that hold its watches' channels."""
        return [watch.channel for watch in self.watch if watch.channel]

    @property
    def freshness(self) -> timedelta | None:
        return parse_duration(self.fresh_within) if self.fresh_within else None

    @property
    def timing(self) -> str:
        """When the schedule runs, in words."""
        try:
            trigger = self.unspread_trigger()
        except InvalidError:  # a newer scheduler, or one that knows other time zones, stored it
            return "At times that this scheduler cannot work out"
        spread = f", spread over {self.spread}" if self.spread else ""
        return trigger.description + spread if trigger else f"After {self.after}"

    def offset(self, name: str) -> timedelta:
        """How much later ``spread`` makes a schedule run. Changing this would move its windows."""
        if self.spread is None:
            return timedelta()
        number = int.from_bytes(sha256(name.encode(errors="replace")).digest()[:8])
        return timedelta(seconds=number % int(parse_duration(self.spread).total_seconds()))

    def trigger(self, name: str) -> Trigger | None:
        trigger = self.unspread_trigger()
        return ShiftedTrigger(trigger, self.offset(name)) if trigger and self.spread else trigger

    def unspread_trigger(self) -> Trigger | None:
        if self.after:
            return None
        if self.every:
            return IntervalTrigger(parse_duration(self.every))
        return CronTrigger(self.cron or "", self.timezone)
