"""Error responses. They have a real status code, and a body that scrapyd's clients can read."""

import json
from typing import TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError, WrapValidator
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from crawlplatform.errors import BusyError, CrawlError
from scheduler.credentials import CHALLENGE
from scheduler.policy.validation_errors import format_errors

M = TypeVar("M", bound=BaseModel)

# Unlike pydantic's SkipValidation, this keeps the model's name in /openapi.json.
VALIDATED_LATER = WrapValidator(lambda body, _: body)
HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": CHALLENGE},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}
HANDLED_ERRORS = (
    CrawlError,
    RequestValidationError,
    ValidationError,
    HTTPException,
    ClientDisconnect,
    Exception,
)


def validate_body(model: type[M], body: object) -> M:
    """Validate a body that its route marks as VALIDATED_LATER, with FastAPI's own errors.

    FastAPI would do this in the event loop, where a large body would hold up every other call.
    """
    try:
        return model.model_validate(body)
    except ValidationError as error:
        located = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(located) from None


def install(app: FastAPI) -> None:
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, handle_error)


async def handle_error(request: Request, error: Exception) -> Response:
    response = error_response(*status_and_message(request, error))
    if isinstance(error, BusyError):  # after any other 503, the call may have had its effect
        response.headers["Retry-After"] = str(error.retry_after)
    return response


def status_and_message(request: Request, error: Exception) -> tuple[int, str]:
    match error:
        case CrawlError():
            return error.status, str(error)
        case RequestValidationError() | ValidationError():
            return 422, format_errors(error.errors())
        case HTTPException(status_code=404 | 405):
            route = f"{request.method} {request.url.path}"
            return error.status_code, f"there is no route {route}; /docs lists them"
        case HTTPException():
            return error.status_code, f"body: {error.detail}"
        case ClientDisconnect():
            return 400, "body: it was cut short"
    return 500, "the scheduler had an internal error; its log has the traceback"


def error_response(status: int, message: str) -> Response:
    body = json.dumps({"status": "error", "message": message})
    return Response(body, status, HEADERS_BY_STATUS.get(status), "application/json")
