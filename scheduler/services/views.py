"""What all views share: pages with a cursor, and building a view from a table's row."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel

T = TypeVar("T")
View = TypeVar("View", bound=BaseModel)


class Page(BaseModel, Generic[T]):
    results: list[T]
    next: str | None = None
    """Pass this as ``cursor`` to get the next page."""


def split_page(
    rows: Sequence[T], limit: int, key: Callable[[T], object]
) -> tuple[list[T], str | None]:
    """Given up to one row more than the limit, return the page and the next page's cursor."""
    return list(rows[:limit]), str(key(rows[limit - 1])) if len(rows) > limit else None


def from_row(view: type[View], row: object, **computed: object) -> View:
    """Build a view. Each field that is not given is read from the row's attribute of that name."""
    stored = {name: getattr(row, name) for name in view.model_fields.keys() - computed.keys()}
    return view(**stored, **computed)
