"""Validates a scheduler's replies."""

from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from crawlplatform.errors import ServerError

T = TypeVar("T")


def parse_reply(kind: type[T], reply: object) -> T:
    """Unlike pydantic's own error, the one raised here never quotes a value, such as a secret."""
    try:
        return TypeAdapter(kind).validate_python(reply)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "body"
        raise ServerError(f"the scheduler's reply is invalid ({field}: {first['msg']})") from None
