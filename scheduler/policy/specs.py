"""Job and schedule specs as users write them, in the API and in crawl.toml alike.

A new field needs ``crawlplatform.versions.Since``: see "Adding a key" in docs/development.md.
"""

import json
import re
from collections.abc import Callable
from datetime import timedelta
from difflib import get_close_matches
from hashlib import sha256
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crawlplatform.domains import normalize_host
from crawlplatform.errors import InvalidError
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, HTTP
from crawlplatform.task_files.entries import entry_from_json
from crawlplatform.versions import Since
from scheduler.policy import documents, patterns, watch_rules
from scheduler.policy.states import CatchUp
from scheduler.policy.timing import CronTrigger, IntervalTrigger, ShiftedTrigger, Trigger
from scheduler.policy.units import parse_duration, parse_size
from scheduler.policy.watch_rules import Value

DEFAULT_PROJECT = "crawlplatform"
MAX_WORKERS = 256
MAX_INLINE_TASKS = 10_000


def _matching(pattern: str, rule: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not allowed; use {rule}")
        return text

    return check


check_name = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", "up to 64 letters, digits, '_', '-' and '.'"
)
check_label = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.:=-]{0,39}", "up to 40 letters, digits and any of _ - . : ="
)
check_spider_name = _matching(
    r"[^\x00-\x1f/\\.][^\x00-\x1f/\\]{0,127}", "up to 128 characters, with no slash or leading dot"
)
check_version = _matching(r"[^\x00-\x1f]{1,128}", "1 to 128 printable characters")
check_job_id = _matching(r"[A-Za-z0-9_-]{1,64}", "up to 64 letters, digits, '_' and '-'")
check_field = _matching(r"[^\x00-\x1f]{1,128}", "a field's name, of up to 128 characters")
check_key = _matching(r"[\w.-]{1,128}", "letters, digits, '_', '-' and '.'")
check_argument_name = _matching(r"[\w.:\[\]-]{1,128}", "letters, digits and any of _-.:[]")
check_secret_name = _matching(
    r"(?!CRAWL_|SCRAPY_|PYTHON|PATH$|HOME$)[A-Za-z_][A-Za-z0-9_]{0,63}",
    "a variable's name of up to 64 characters, such as SHOP_PASSWORD, that the node does not use",
)


def _webhook(url: str) -> str:
    parts = urlsplit(url)
    if not (re.fullmatch(r"https?://[!-~]{1,500}", url) and parts.hostname and parts.port != 0):
        raise ValueError("give a URL of up to 500 characters, such as https://example.com/hook")
    if "@" in parts.netloc:
        raise ValueError("the URL may not contain a login; check the webhook's signature instead")
    return url


def _written_as(parse: Callable[[str], object]) -> BeforeValidator:
    def check(value: object) -> object:
        parse(str(value))
        return value

    return BeforeValidator(check)


def _argument(value: object) -> str:
    """Spiders get text, exactly as from ``scrapy crawl -a``."""
    if not isinstance(value, str | int | float):
        raise ValueError("an argument is text or a number; put a list or table in a JSON string")
    text = value if isinstance(value, str) else json.dumps(value)
    if "\0" in text:
        raise ValueError("it holds a NUL character; remove it")
    return text


def _shallow(value: JsonValue, depth: int = 20) -> JsonValue:
    """Refuse deep nesting, which could be stored but not read back."""
    if isinstance(value, dict | list):
        if not depth:
            raise ValueError("it is nested over 20 levels deep; flatten it")
        for inner in value.values() if isinstance(value, dict) else value:
            _shallow(inner, depth - 1)
    return value


def _share(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"{share:g} is not a share; write 90% as 0.9")
    return share


def _tasks(tasks: str | list[Any] | None, info: ValidationInfo) -> str | list[Any] | None:
    if not isinstance(tasks, list):
        return None if tasks is None else check_name(tasks)
    if not 0 < len(tasks) <= MAX_INLINE_TASKS:
        raise ValueError(f"give 1 to {MAX_INLINE_TASKS:,} here, or save more as a list")
    for number, task in enumerate(tasks, 1):
        try:
            entry_from_json(_shallow(task), "", f"tasks: number {number}")
        except InvalidError as error:
            if info.context == documents.STORED:  # loading sets aside only what pydantic refuses
                raise ValueError(str(error)) from None
            raise
    return tasks


Name = Annotated[str, AfterValidator(check_name)]
DomainName = Annotated[
    str, AfterValidator(lambda name: name if name == "*" else normalize_host(name))
]
Label = Annotated[str, AfterValidator(check_label)]
Version = Annotated[str, AfterValidator(check_version)]
JobId = Annotated[str, AfterValidator(check_job_id)]
Key = Annotated[str, AfterValidator(check_key)]
ArgumentName = Annotated[str, AfterValidator(check_argument_name)]
FieldName = Annotated[str, AfterValidator(check_field)]
SecretName = Annotated[str, AfterValidator(check_secret_name)]
Share = Annotated[float, AfterValidator(_share)]
Duration = Annotated[str, _written_as(parse_duration)]
Size = Annotated[str, _written_as(parse_size)]
Setting = Annotated[JsonValue, AfterValidator(lambda value: _shallow(value))]
Argument = Annotated[str, BeforeValidator(_argument)]


class StrictModel(BaseModel):
    """Refuses keys that it does not know, since a misspelt one would silently do nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any, info: ValidationInfo) -> Any:
        if info.context == documents.STORED:
            return data
        known = list(cls.model_fields)
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                close = get_close_matches(key, known, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data

    @model_validator(mode="after")
    def _storable(self) -> Self:
        try:
            json.dumps(self.model_dump(), ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise ValueError("a value holds half of a surrogate pair; send valid Unicode") from None
        return self


class DomainSpec(StrictModel, Rule):
    """A domain's rule. If ``paused`` is left out, it keeps its current value."""


class ValueRule(StrictModel):
    """What a field may hold, in the items that have it."""

    min: Annotated[float | None, Since("0.2.0")] = Field(default=None, strict=True)
    max: Annotated[float | None, Since("0.2.0")] = Field(default=None, strict=True)
    pattern: Annotated[str | None, Since("0.2.0")] = Field(
        default=None, description="A regular expression that the whole value must match."
    )
    one_of: Annotated[list[JsonValue] | None, Since("0.2.0")] = Field(
        default=None, min_length=1, max_length=1000
    )
    max_wrong: Annotated[Share, Since("0.2.0")] = Field(
        default=0, description="Of the items that have the field, the share that may be wrong."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min is {self.min:g}, which is over max; no value could pass")
        if not all(isinstance(each, str | int | float) for each in self.one_of or ()):
            raise ValueError("one_of takes texts, numbers, true and false")
        return self


class Checks(StrictModel):
    min_items: int | None = Field(
        default=None, ge=0, description="By default, one item is required."
    )
    fields: dict[FieldName, Share] = Field(
        default={}, max_length=100, description="By field, the share of items that must have it."
    )
    max_errors: Share | None = Field(
        default=None, description="The largest share of requests, or of tasks, that may fail."
    )
    compare: bool = Field(default=True, description="Compare with the schedule's recent good runs.")
    values: Annotated[dict[FieldName, ValueRule], Since("0.2.0")] = Field(
        default={}, max_length=100, description="By field, what its values must be like."
    )

    @field_validator("values")
    @classmethod
    def _usable_patterns(
        cls, rules: dict[str, ValueRule], info: ValidationInfo
    ) -> dict[str, ValueRule]:
        if info.context != documents.STORED:  # compiling is too slow for every row that is read
            patterns.check_all({name: rule.pattern for name, rule in rules.items()})
        return rules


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
    checks: Checks = Checks()
    key: FieldName | Annotated[list[FieldName], Field(min_length=1, max_length=8)] | None = Field(
        default=None, description="The field, or fields, that tell items apart from job to job."
    )
    volatile: list[FieldName] = Field(
        default=[], max_length=100, description="Fields whose changes do not count."
    )
    archive: bool = Field(default=False, description="Keep the responses, for a replay.")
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
        if self.volatile and not self.key:
            raise ValueError("volatile has no effect without a key; add one, or remove it")

    @property
    def key_fields(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else self.key or []

    @property
    def needs_frontier(self) -> bool:
        return not self.tasks and (self.workers > 1 or bool(self.resume))

    def job_spec(self) -> "JobSpec":
        """Return the spec without the fields that a subclass adds."""
        return documents.convert(self, JobSpec)


Move = Annotated[int | float | str, BeforeValidator(watch_rules.check_move)]
Amount = Annotated[int | float | str, BeforeValidator(watch_rules.check_amount)]
Target = Annotated[Value, BeforeValidator(watch_rules.check_value)]
Choices = Annotated[Value | list[Value], BeforeValidator(watch_rules.check_choices)]
ChannelSecret = Annotated[str, AfterValidator(watch_rules.check_channel)]


def _optional(description: str) -> Any:
    return Field(default=None, description=description, exclude_if=lambda value: value is None)


class Watch(StrictModel):
    """A rule that raises an alert on a schedule's data: a field and one condition, or ``item``."""

    field: Annotated[FieldName | None, Since("0.2.0")] = _optional("The field to watch.")
    drops: Annotated[Move | None, Since("0.2.0")] = _optional('By a share, as "10%", or an amount.')
    rises: Annotated[Move | None, Since("0.2.0")] = _optional('By a share, as "10%", or an amount.')
    below: Annotated[Amount | None, Since("0.2.0")] = _optional("It goes below this number.")
    above: Annotated[Amount | None, Since("0.2.0")] = _optional("It goes above this number.")
    becomes: Annotated[Target | None, Since("0.2.0")] = _optional("It changes to this value.")
    item: Annotated[Literal["new", "gone"] | None, Since("0.2.0")] = _optional(
        "Instead of a field."
    )
    where: Annotated[dict[FieldName, Choices] | None, Since("0.2.0")] = _optional(
        "Only the items whose fields have these values."
    )
    channel: Annotated[ChannelSecret | None, Since("0.2.0")] = _optional(
        "The project's secret that holds the URL to send to, instead of CRAWL_ALERT_URLS."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        watch_rules.check_rule(self)
        return self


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
