"""Checks a request's token and role before FastAPI, which parses a body before its dependencies."""

from collections.abc import Iterable, Iterator
from hmac import compare_digest

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute

from crawlplatform.protocol import PREFIX
from scheduler.api.dependencies import RequireRole, authenticated_caller
from scheduler.credentials import token_of
from scheduler.services import auth
from scheduler.store.database import Database

MAX_REMEMBERED_ATTEMPTS = 10_000


class Authenticator:
    """A route needs a user's or a node's token if its dependencies ask for a caller.

    Any other route of the protocol needs the token of the attempt in its path. The dashboard has
    logins, which it checks itself before it reads a form.
    """

    def __init__(self, routes: Iterable[APIRoute]) -> None:
        self._routes = [(route, list(_dependencies(route.dependant))) for route in routes]
        # An attempt's token never changes. Each route still checks that the attempt is running.
        self._attempt_tokens: dict[str, str] = {}

    async def check(self, request: Request, db: Database) -> None:
        for route, dependencies in self._routes:
            match = route.path_regex.match(request.scope["path"])
            if not match or request.method not in (route.methods or ()):
                continue
            if authenticated_caller in dependencies:
                await self._check_caller(request, db, dependencies)
            elif route.path.startswith(PREFIX):
                await self._check_attempt(request, db, match["attempt_id"])
            return

    async def _check_caller(
        self, request: Request, db: Database, dependencies: list[object]
    ) -> None:
        token = token_of(request.method, request.headers.get)
        caller = await run_in_threadpool(auth.identify, db, token)
        for each in dependencies:
            if isinstance(each, RequireRole):
                caller.require(each.role)
        request.state.caller = caller

    async def _check_attempt(self, request: Request, db: Database, attempt_id: str) -> None:
        token = token_of(request.method, request.headers.get)
        if compare_digest(self._attempt_tokens.get(attempt_id, ""), token):
            return
        await run_in_threadpool(auth.check_attempt_token, db, attempt_id, token)
        if len(self._attempt_tokens) >= MAX_REMEMBERED_ATTEMPTS:
            self._attempt_tokens.clear()
        self._attempt_tokens[attempt_id] = token


def _dependencies(dependant: Dependant) -> Iterator[object]:
    for each in dependant.dependencies:
        yield each.call
        yield from _dependencies(each)
