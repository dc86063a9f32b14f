"""Reads and checks the rules in a schedule's ``watch``."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from crawlplatform.versions import Since
from scheduler.policy.changes import ALWAYS_VOLATILE
from scheduler.policy.fields import is_within
from scheduler.policy.numbers import as_number
from scheduler.policy.spec_types import FieldName, StrictModel

if TYPE_CHECKING:
    from scheduler.policy.specs import ScheduleSpec

MAX_WATCHES = 50
MAX_VALUES = 1000
MAX_TEXT_LENGTH = 500
CONDITIONS = ("drops", "rises", "below", "above", "becomes")
# Stricter than a scraped price, so that "10 percent" or "5k" is not taken for 10 or 5.
AMOUNT = re.compile(r"-?[$€£¥]? ?[0-9.,' ]+[$€£¥]?")

Value = bool | int | float | str


class MinimumMove(NamedTuple):
    """How far a number must drop or rise."""

    size: Decimal
    is_percentage: bool


@lru_cache(maxsize=1024, typed=True)
def parse_amount(value: Value) -> Decimal:
    is_readable = not isinstance(value, str) or AMOUNT.fullmatch(value.strip())
    if (number := as_number(value) if is_readable else None) is None:
        raise ValueError(f"{str(value)[:80]!r} is not a number; write one like 19.99")
    return number


@lru_cache(maxsize=1024, typed=True)
def parse_move(value: Value) -> MinimumMove:
    text = value.strip() if isinstance(value, str) else ""
    is_percentage = text.endswith("%")
    try:
        size = parse_amount(text[:-1] if is_percentage else value)
    except ValueError:
        raise ValueError(
            f'{str(value)[:80]!r} is neither a share nor an amount; write one like "10%" or 5'
        ) from None
    if size < 0:
        raise ValueError(f"{value!r} is negative; leave out the sign")
    return MinimumMove(size, is_percentage)


def check_value(value: object) -> Value:
    if not isinstance(value, Value):
        raise ValueError("give text, a number, true or false")
    if len(str(value)) > MAX_TEXT_LENGTH:
        raise ValueError(f"a value may have up to {MAX_TEXT_LENGTH} characters")
    if isinstance(value, float):
        parse_amount(value)  # which refuses inf and nan
    return value


def check_amount(value: object) -> object:
    parse_amount(check_value(value))
    return value


def check_move(value: object) -> object:
    parse_move(check_value(value))
    return value


def check_choices(value: object) -> object:
    choices = value if isinstance(value, list) else [value]
    if not 0 < len(choices) <= MAX_VALUES:
        raise ValueError(f"give a value, or a list of 1 to {MAX_VALUES:,} values")
    for each in choices:
        check_value(each)
    return value


def check_channel(name: str) -> str:
    """The message does not quote the value, which may be a channel's URL."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise ValueError(
            "give the name of a secret, such as PRICE_ALERTS, because any read token can see a "
            "schedule; store the channel's URL with `crawlctl secrets set PRICE_ALERTS`"
        )
    return name


Move = Annotated[int | float | str, BeforeValidator(check_move)]
Amount = Annotated[int | float | str, BeforeValidator(check_amount)]
Target = Annotated[Value, BeforeValidator(check_value)]
Choices = Annotated[Value | list[Value], BeforeValidator(check_choices)]
ChannelSecret = Annotated[str, AfterValidator(check_channel)]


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
        given = [name for name in CONDITIONS if getattr(self, name) is not None]
        if self.item:
            if self.field or given:
                other = "field" if self.field else given[0]
                raise ValueError(
                    f"item and {other} do not go together; give each a watch of its own"
                )
        elif not self.field:
            raise ValueError(
                'give a field, as in { field = "price", drops = "10%" }, or item = "new"'
            )
        elif not given:
            raise ValueError(f"say what to watch {self.field} for: {', '.join(CONDITIONS)}")
        elif given[1:]:
            raise ValueError(f"it has both {given[0]} and {given[1]}; give each a watch of its own")
        elif self.drops and (move := parse_move(self.drops)).is_percentage and move.size > 100:
            raise ValueError(f"drops: {self.drops!r} is over 100%; give a smaller share")
        return self


def check_against_schedule(spec: "ScheduleSpec") -> None:
    """Refuse a watch that could never raise an alert."""
    if spec.watch and not spec.key:
        raise ValueError('watch needs a key, to tell items apart; add one, such as key = "sku"')
    for field in filter(None, (watch.field for watch in spec.watch)):
        if field in spec.key_fields:
            raise ValueError(f"watch: {field} is in the key, so it never changes; watch another")
        for name in (*spec.volatile, *ALWAYS_VOLATILE):
            if is_within(field, name):
                raise ValueError(
                    f"watch: {name} is volatile, so changes to {field} are ignored; "
                    "watch a field that is not"
                )
