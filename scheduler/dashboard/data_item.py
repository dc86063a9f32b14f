"""/data/{schedule}/item?key=, the page of one key."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from crawlplatform.errors import NotFoundError
from scheduler.api.dependencies import Db
from scheduler.dashboard import line_chart
from scheduler.dashboard.line_chart import LineChart
from scheduler.dashboard.rendering import render
from scheduler.policy.field_names import is_money
from scheduler.policy.fields import Fields, value_at
from scheduler.policy.quantities import quantity
from scheduler.services import item_details, timelines
from scheduler.services.item_details import ItemDetails
from scheduler.services.timelines import Timeline

router = APIRouter()

Period = Literal["day", "week", "month", "year", "all"]
PERIOD_DAYS: dict[Period, int | None] = {"day": 1, "week": 7, "month": 30, "year": 365, "all": None}
TITLE_FIELDS = ("name", "title")
MAX_CHARTS = 5
MAX_KEY_LENGTH = 2000
NOT_IN_URLS = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Offer:
    """A row of the table that compares schedules."""

    schedule: str
    value: Any
    currency: Any
    number: float | None
    """None if the value cannot be compared with the page's own."""
    as_of: datetime | None
    style: int | None
    """Its line in the charts, if it has one."""
    is_comparable: bool = True


def item_path(schedule: str, key: Sequence[str]) -> str | None:
    """Return the path of a key's page, unless a URL cannot hold the key."""
    if not key or sum(map(len, key)) > MAX_KEY_LENGTH or any(map(NOT_IN_URLS.search, key)):
        return None
    return f"/data/{schedule}/item?{urlencode({'key': key}, doseq=True)}"


@router.get("/data/{schedule}/item")
def show_item(
    request: Request,
    schedule: str,
    key: Annotated[list[str], Query()],
    db: Db,
    period: Period | None = None,
    compare: Annotated[list[str] | None, Query()] = None,
    field: str = "",
) -> Response:
    now: datetime = request.state.now

    def read(chosen: Period) -> tuple[Period, ItemDetails]:
        since = now - timedelta(days) if (days := PERIOD_DAYS[chosen]) else None
        return chosen, item_details.read(db, schedule, key, since, compare)

    try:
        shown, details = read(period or "month")
    except NotFoundError:
        if period == "all":
            raise
        shown, details = read("all")
    drawn = [details.timeline, *(peer.timeline for peer in details.peers if peer.timeline)]
    fields = _numeric_fields(details.timeline, field)
    styles = {each.schedule: style for style, each in enumerate(drawn)}
    return render(
        request,
        "data_item",
        schedule=schedule,
        key=key,
        title=_title(details.item),
        details=details,
        drawn=drawn,
        period=shown,
        periods=PERIOD_DAYS,
        is_widened=period not in (None, shown),
        charts=list(_charts(fields[:MAX_CHARTS], drawn, now)),
        other_fields=fields[MAX_CHARTS:],
        offers=_offers(details, fields[0] if fields else "", styles),
        absences=Counter(each.absence for each in details.timeline.samples if each.absence),
        value_at=value_at,
        item_path=item_path,
        max_compared=item_details.MAX_COMPARED,
        max_events=timelines.MAX_EVENTS,
        max_runs=timelines.MAX_RUNS,
    )


def _title(item: Fields) -> str:
    texts = (item.get(name) for name in TITLE_FIELDS)
    return next((text for text in texts if isinstance(text, str) and text.strip()), "")


def _numeric_fields(timeline: Timeline, first: str) -> list[str]:
    """The chosen field comes first, then those of money, and then those that vary."""
    earliest: dict[str, float] = {}
    varying = set()
    for sample in timeline.samples:
        for name, number in sample.numbers.items():
            if earliest.setdefault(name, number) != number:
                varying.add(name)

    def place(name: str) -> tuple[bool, ...]:
        return name != first, name != "price", not is_money(name), name not in varying

    return sorted(earliest, key=place)[: timelines.MAX_NUMBERS]


def _charts(fields: Sequence[str], drawn: Sequence[Timeline], now: datetime) -> Iterator[LineChart]:
    """Only the first chart is large enough for the lines of other schedules."""
    for number, name in enumerate(fields):
        lines = drawn[:1] if number else drawn
        yield line_chart.draw(name, [each.samples for each in lines], now)


def _offers(details: ItemDetails, field: str, styles: dict[str, int]) -> list[Offer]:
    """Return each schedule's latest value of the field, lowest first."""

    def offer(name: str, item: Fields, as_of: datetime | None, is_comparable: bool) -> Offer:
        value = value_at(item, field)
        found = quantity(field, value) if is_comparable else None
        number = None if found is None else float(found)
        currency = item.get("currency") if is_money(field) else None
        return Offer(name, value, currency, number, as_of, styles.get(name), is_comparable)

    own = offer(details.timeline.schedule, details.item, details.as_of, True)
    peers = (
        offer(each.schedule, each.item, each.as_of, each.is_comparable) for each in details.peers
    )
    return sorted([own, *peers], key=lambda each: (each.number is None, each.number, each.schedule))
