"""Every list is returned in pages, each with a cursor to the next."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    results: list[T]
    next: str | None = None
    """Pass this as ``cursor`` to get the next page."""


def split_page(
    rows: Sequence[T], limit: int, key: Callable[[T], object]
) -> tuple[list[T], str | None]:
    """Given up to one row more than the limit, return the page and the next page's cursor."""
    return list(rows[:limit]), str(key(rows[limit - 1])) if len(rows) > limit else None
