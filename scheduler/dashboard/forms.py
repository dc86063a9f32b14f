"""Reading and validating what a browser sends."""

from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import TypeAdapter, ValidationError

from crawlplatform.errors import InvalidError
from scheduler.policy.validation_errors import format_errors

T = TypeVar("T")


async def read_form(request: Request) -> dict[str, str]:
    form = await request.form(max_files=0)
    return {name: value for name, value in form.items() if isinstance(value, str)}


Form = Annotated[dict[str, str], Depends(read_form)]


def validate(model: type[T], value: object) -> T:
    """Validate input as the API does, and raise an error that a page can show beside the form."""
    try:
        return TypeAdapter(model).validate_python(value)
    except ValidationError as error:
        raise InvalidError(format_errors(error.errors())) from None


def parse_cursor(cursor: str) -> int:
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 18):
        raise InvalidError("cursor: it should be a whole number; follow the page's own links")
    return int(cursor or 0)
