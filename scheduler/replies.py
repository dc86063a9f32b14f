"""Validates a scheduler's replies, for the node, the doctor and the watchdog."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from crawlplatform.errors import ServerError

Model = TypeVar("Model", bound=BaseModel)


def parse_reply(model: type[Model], reply: object) -> Model:
    """Unlike pydantic's own error, the one raised here never quotes a value, such as a secret."""
    try:
        return model.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "body"
        raise ServerError(f"the scheduler's reply is invalid ({field}: {first['msg']})") from None
