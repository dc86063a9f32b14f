"""The shape of every list."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import AfterValidator, BaseModel

T = TypeVar("T")


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 9000:
        raise ValueError("use a year from 1970 to 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Limit = Annotated[int, Query(ge=1, le=1000)]
Time = Annotated[datetime, AfterValidator(_in_utc)]


class Page(BaseModel, Generic[T]):
    results: list[T]
    next: str | None = None
    """Pass this as ``cursor`` for the following page."""


def split(rows: Sequence[T], limit: int, key: Callable[[T], object]) -> tuple[list[T], str | None]:
    """Given up to one row more than the limit, return the page and its cursor."""
    return list(rows[:limit]), str(key(rows[limit - 1])) if len(rows) > limit else None
