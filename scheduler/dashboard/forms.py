"""Reading and validating what a browser sends."""

from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import UploadFile

from crawlplatform.errors import InvalidError
from scheduler.policy.validation_errors import format_errors

T = TypeVar("T")

FILE_FIELD = "file"


async def read_form(request: Request) -> dict[str, str]:
    form = await request.form(max_files=1)
    return {name: value for name, value in form.items() if isinstance(value, str)}


async def read_upload(request: Request) -> UploadFile | None:
    """A browser sends a file with no name if none was chosen."""
    file = (await request.form(max_files=1)).get(FILE_FIELD)
    return file if isinstance(file, UploadFile) and file.filename else None


Form = Annotated[dict[str, str], Depends(read_form)]
Upload = Annotated[UploadFile | None, Depends(read_upload)]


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
