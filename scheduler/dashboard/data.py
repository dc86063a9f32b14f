"""/data, the table of several schedules' current items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.api.dependencies import Db
from scheduler.dashboard.data_item import TITLE_FIELDS, item_path
from scheduler.dashboard.formats import HTTP_URL
from scheduler.dashboard.rendering import render
from scheduler.policy.field_names import is_money
from scheduler.policy.fields import key_texts, value_at
from scheduler.policy.item_filters import ItemFilter
from scheduler.policy.quantities import quantity
from scheduler.services import item_search, latest
from scheduler.services.item_search import KEY_FIELD, MAX_FIELDS, MAX_ROWS, ItemPage, Order, Row

router = APIRouter()

MAX_SORT_CHOICES = 100
OWN_COLUMNS = {KEY_FIELD: "Key", "_schedule": "Schedule", "_as_of": "As of"}


@dataclass(frozen=True)
class Column:
    name: str
    is_number: bool


@dataclass(frozen=True)
class TableRow:
    row: Row
    key: list[str]
    path: str | None
    cells: list[object]


@router.get("/data")
def show_data(
    request: Request,
    db: Db,
    schedules: str = "",
    search: str = "",
    where: Annotated[list[str] | None, Query()] = None,
    sort: Annotated[str, Query(max_length=200)] = "",
    order: Literal["asc", "desc"] = "asc",
    cursor: Annotated[int, Query(ge=0, lt=MAX_ROWS)] = 0,
) -> Response:
    conditions = list(dict.fromkeys(filter(None, map(str.strip, where or ()))))
    form = {"schedules": schedules, "search": search, "where": conditions}
    glob = schedules.strip() or "*"
    try:
        wanted = ItemFilter.parse(conditions, search)
        ordering = Order(sort, order == "desc") if sort else None
        page = item_search.search(db, glob, wanted, ordering, cursor)
    except (InvalidError, NotFoundError) as error:
        has_no_schedules = isinstance(error, NotFoundError) and glob == "*"
        shown = None if has_no_schedules else error
        return render(
            request,
            "data",
            error=shown,
            page=None,
            form=form,
            sort=sort,
            order=order,
            sort_choices=OWN_COLUMNS,
        )
    columns, hidden = _columns(page.rows, sort)
    end = cursor + len(page.rows)
    return render(
        request,
        "data",
        page=page,
        form=form,
        sort=sort,
        order=order,
        sort_choices=_sort_choices(page, sort),
        columns=columns,
        hidden_columns=hidden,
        rows=[_table_row(row, columns) for row in page.rows],
        first=cursor + 1,
        next_cursor=end if page.rows and end < min(page.matched, MAX_ROWS) else None,
        is_at_row_limit=end == MAX_ROWS and page.matched > end,
        warnings=latest.unknown_field_warnings(page.sources, wanted),
        download="/data/export?" + urlencode(form | {"schedules": glob}, doseq=True),
        max_seconds=item_search.MAX_SECONDS_FOR_ITEMS,
    )


def _columns(rows: Sequence[Row], sort: str) -> tuple[list[Column], int]:
    """Return the columns of the most common fields, and how many fields have none."""
    counts = Counter(
        name
        for row in rows
        for name, value in row.item.items()
        if value is not None and name not in row.job.spec.key_fields
    )
    common = dict(counts.most_common(MAX_FIELDS))
    names = [name for name in counts if name in common]
    is_key = all(sort in row.job.spec.key_fields for row in rows)
    if sort and sort not in (*names, *OWN_COLUMNS) and not is_key:
        names.append(sort)
    values = {
        name: [value for row in rows if (value := value_at(row.item, name)) is not None]
        for name in names
    }

    def place(name: str) -> tuple[bool, ...]:
        is_link = all(isinstance(each, str) and HTTP_URL.match(each) for each in values[name])
        return name not in TITLE_FIELDS, is_link, not is_money(name), name != "currency"

    columns = [
        Column(name, all(quantity(name, value) is not None for value in values[name]))
        for name in sorted(names, key=place)
    ]
    return columns, len(counts.keys() - set(names))


def _table_row(row: Row, columns: Sequence[Column]) -> TableRow:
    key = key_texts(row.item, row.job.spec.key_fields)
    cells = [value_at(row.item, column.name) for column in columns]
    return TableRow(row, key, item_path(row.schedule, key), cells)


def _sort_choices(page: ItemPage, sort: str) -> dict[str, str]:
    counts: Counter[str] = Counter()
    for source in page.sources:
        counts.update(source.jobs.job.fill_rates.filled if source.jobs else {})
    names = sorted({*dict(counts.most_common(MAX_SORT_CHOICES)), sort} - {"", *OWN_COLUMNS})
    return OWN_COLUMNS | {name: name for name in names}
