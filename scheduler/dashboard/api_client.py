"""Passes a visitor's wish to the API's own route, within the process.

So a page can do nothing that the token could not: the route checks the role, the input and the
rate of submissions.
"""

import json
from typing import Any
from urllib.parse import quote

from fastapi import Request
from starlette.types import Message

from crawlplatform.errors import error_for
from scheduler.api.dependencies import VOUCHED_FOR

INHERITED = ("type", "asgi", "http_version", "scheme", "server", "client")


async def relay(request: Request, method: str, path: str, body: object = None) -> Any:
    """Return the route's answer, or raise its refusal."""
    sent = b"" if body is None else json.dumps(body).encode()
    scope = {name: request.scope.get(name) for name in INHERITED} | {
        "method": method,
        "path": path,
        "raw_path": quote(path).encode(),
        "query_string": b"",
        "headers": [(b"content-type", b"application/json")],
        VOUCHED_FOR: request.state.visitor.caller,
    }
    replies: list[Message] = []

    async def receive() -> Message:
        return {"type": "http.request", "body": sent}

    async def send(message: Message) -> None:
        replies.append(message)

    await request.app.state.api(scope, receive, send)
    answer = json.loads(b"".join(reply.get("body", b"") for reply in replies) or "null")
    if (status := replies[0]["status"]) >= 400:
        raise error_for(status, answer["message"])
    return answer


def number_or_text(typed: str) -> int | str:
    """What is no number is passed on as it is, for the route to refuse in its own words."""
    return int(typed) if typed.isascii() and typed.isdigit() and len(typed) < 10 else typed
