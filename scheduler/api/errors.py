"""Error responses. They have a real status code, and a body that scrapyd's clients can read."""

import json
import re

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import (
    BUNDLE_PART_BYTES,
    MAX_BATCH_BYTES,
    MAX_SCREENSHOT_BYTES,
    MB,
    PREFIX,
)
from scheduler.credentials import CHALLENGE
from scheduler.policy.units import show_size
from scheduler.policy.uploads import max_upload_bytes
from scheduler.policy.validation_errors import format_errors

MAX_BODY_BYTES = MB
LARGER_BODIES = {
    re.compile(r"/api/lists/[^/]+"): 512 * MB,
    re.compile(r"/api/jobs"): 4 * MB,
    re.compile(r"/crawl"): 16 * 1024,
    re.compile(r"/api/(apply|proxies)"): 16 * MB,
    re.compile(rf"{PREFIX}/attempts/[^/]+/items"): MAX_BATCH_BYTES,
    re.compile(rf"{PREFIX}/attempts/[^/]+/(units|tasks)"): 4 * MAX_BATCH_BYTES,  # JSON within JSON
    re.compile(rf"{PREFIX}/attempts/[^/]+/screenshots/.*"): MAX_SCREENSHOT_BYTES,
    re.compile(rf"{PREFIX}/attempts/[^/]+/files/.*"): BUNDLE_PART_BYTES,
}

HANDLED_ERRORS = (
    CrawlError,
    RequestValidationError,
    ValidationError,
    HTTPException,
    ClientDisconnect,
    Exception,
)


def install(app: FastAPI) -> None:
    app.add_middleware(RequestLimits)
    for error_type in HANDLED_ERRORS:
        app.add_exception_handler(error_type, handle_error)


async def handle_error(request: Request, error: Exception) -> Response:
    return error_response(*status_and_message(request, error))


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
    headers = {401: {"WWW-Authenticate": CHALLENGE}, 429: {"Retry-After": "1"}}.get(status)
    body = json.dumps({"status": "error", "message": message})
    return Response(body, status, headers, "application/json")


def _body_limit(path: str, content_type: str) -> int:
    if path == "/addversion.json":
        return max_upload_bytes(content_type)
    larger = (size for pattern, size in LARGER_BODIES.items() if pattern.fullmatch(path))
    return next(larger, MAX_BODY_BYTES)


class RequestLimits:
    """Refuses an oversized body before it is read, and a NUL before it reaches a database."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        limit = _body_limit(scope["path"], headers.get("content-type", ""))
        too_large = f"it is over the limit of {show_size(limit)}; send less"
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)  # FastAPI turns any other error into a 400
            return message

        if int(headers.get("content-length", 0)) > limit:
            await error_response(413, f"body: {too_large}")(scope, receive, send)
        elif "\0" in scope["path"] or b"%00" in scope["query_string"]:
            await error_response(422, "the address holds a NUL character; remove it")(
                scope, receive, send
            )
        else:
            await self._app(scope, receive_within_limit, send)
