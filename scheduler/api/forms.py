"""Reads a form as scrapyd does: every value is bytes, however it was sent.

Starlette's reader decodes a plain field as text, which would destroy an egg that is sent as one.
"""

import binascii
import re
from collections.abc import Iterator
from typing import TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from crawlplatform.errors import InvalidError

M = TypeVar("M", bound=BaseModel)

URLENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
MAX_VALUES = 1000
# Each piece ends before a "%", so no escape is split.
PIECE = re.compile(rb".{1,65536}[^%]*", re.DOTALL)
STRAY_PERCENT = re.compile(rb"%(?![0-9A-Fa-f]{2})")


class Form:
    def __init__(self) -> None:
        self._values: dict[str, list[bytes]] = {}
        self._count = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def data(self, name: str) -> bytes:
        """Return the field's first value."""
        if name not in self._values:
            raise InvalidError(f"{name}: it is missing")
        return self._values[name][0]

    def texts(self, name: str) -> list[str]:
        return [_decode(value, name) for value in self._values.get(name, [])]

    def parse(self, model: type[M]) -> M:
        """Validate the first value of each of the model's fields."""
        names = (field.alias or name for name, field in model.model_fields.items())
        return model.model_validate({name: self.texts(name)[0] for name in names if name in self})

    async def read_body(self, request: Request) -> None:
        header, options = parse_options_header(request.headers.get("content-type"))
        if (kind := header.decode("latin-1").lower()) not in (URLENCODED, MULTIPART):
            return
        ended: list[bool] = []
        try:
            parser = FormParser(
                kind,
                on_field=self._add_quoted if kind == URLENCODED else self._add_field,
                on_file=self._add_file,
                on_end=lambda: ended.append(True),
                boundary=options.get(b"boundary"),
                config={"MAX_MEMORY_FILE_SIZE": float("inf")},
            )
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
            await run_in_threadpool(parser.finalize)
        except FormParserError as error:
            raise InvalidError(f"body: it is not a valid form ({error})") from None
        if not ended:
            raise InvalidError("body: the form's last boundary is missing")

    def read_query(self, query: bytes) -> None:
        parser = FormParser(URLENCODED, on_field=self._add_quoted, on_file=None)
        parser.write(query)
        parser.finalize()

    def _add_quoted(self, field: Field) -> None:
        self._add(_unquote(field.field_name or b""), _unquote(field.value or b""))

    def _add_field(self, field: Field) -> None:
        self._add(field.field_name, field.value or b"")

    def _add_file(self, file: File) -> None:
        file.file_object.seek(0)
        self._add(file.field_name, file.file_object.read())

    def _add(self, name: bytes | None, value: bytes) -> None:
        self._count += 1
        if self._count > MAX_VALUES:
            raise InvalidError(f"body: the form has over {MAX_VALUES:,} fields; send fewer")
        self._values.setdefault(_decode(name or b"", "a field's name"), []).append(value)


async def read_form(request: Request) -> Form:
    """Read the body's fields, and after them those of the query string."""
    form = Form()
    await form.read_body(request)
    form.read_query(request.scope["query_string"])
    return form


def _unquote(quoted: bytes) -> bytes:
    """Unquote piece by piece, so that the scheduler's other threads get their turns."""
    return b"".join(_unquote_piece(match[0]) for match in PIECE.finditer(quoted))


def _unquote_piece(quoted: bytes) -> bytes:
    """Decode it as quoted-printable, which has "=" for "%".

    urllib's decoder is written in Python, and takes half a minute for the largest egg.
    """
    escaped = STRAY_PERCENT.sub(b"%25", quoted).replace(b"=", b"%3D")
    return binascii.a2b_qp(escaped.replace(b"%", b"=").replace(b"+", b" "))


def _decode(value: bytes, name: str) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise InvalidError(f"{name}: it is not valid UTF-8") from None
