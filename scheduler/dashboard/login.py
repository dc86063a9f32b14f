"""/login and /logout"""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from crawlplatform.errors import CrawlError, ForbiddenError, UnauthorizedError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.session import (
    LOGIN_COOKIE,
    Typed,
    admit,
    insist_on_proof,
    proof_of,
    set_cookie,
)
from scheduler.store.auth import logins, tokens
from scheduler.store.database import Transaction
from scheduler.store.tables import Token

router = APIRouter()

# The form's proof comes from this, while there is no login for it to come from.
GUEST_COOKIE = "crawl_guest"
# Browsers read a backslash as a slash and drop tabs, so either could begin another host's name.
OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")


@router.get("/login")
async def show_login(
    request: Request, wanted: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    return _form(request, wanted)


@router.post("/login")
def log_in(request: Request, typed: Typed, db: Db) -> Response:
    wanted, guest = typed.get("next", "/"), request.cookies.get(GUEST_COOKIE)
    try:
        insist_on_proof(request, typed, guest and proof_of(guest))
        with db.write() as tx:
            earlier = request.cookies.get(LOGIN_COOKIE, "")
            token = _token(tx, typed.get("token", "").strip(), earlier)
            logins.revoke(tx, earlier)
            secret = logins.create(tx, token.name)
    except CrawlError as error:
        return _form(request, wanted, error)
    response = go_to(request, wanted if OWN_PATH.fullmatch(wanted) else "/")
    set_cookie(request, response, LOGIN_COOKIE, secret, int(logins.LOGIN_LIFETIME.total_seconds()))
    return response


@router.get("/logout")
async def leave_logout(request: Request) -> Response:
    """Where one comes back to who logged out of a login that had already ended."""
    return go_to(request, "/")


@router.post("/logout", dependencies=[Depends(admit)])
def log_out(request: Request, db: Db) -> Response:
    with db.write() as tx:
        logins.revoke(tx, request.cookies.get(LOGIN_COOKIE, ""))
    response = go_to(request, "/login", "You are logged out.")
    set_cookie(request, response, LOGIN_COOKIE, "", 0)
    return response


def _token(tx: Transaction, given: str, earlier: str) -> Token:
    token = tokens.authenticate(tx, given) or logins.redeem(tx, given)
    if token is None and given.startswith(logins.TICKET_PREFIX):
        # Whoever opens their link a second time is most likely still logged in.
        if token := logins.authenticate(tx, earlier):
            return token
        raise UnauthorizedError(
            "this link has been used or has expired; `crawlctl dashboard` prints a new one"
        )
    if token is None:
        raise UnauthorizedError("the token is unknown or revoked; ask an admin for a new one")
    if not token.role.covers(Role.READ):
        raise ForbiddenError("that is a node's token; use one with the role read, submit or admin")
    return token


def _form(request: Request, wanted: str, refusal: CrawlError | None = None) -> Response:
    guest = request.cookies.get(GUEST_COOKIE) or secrets.token_hex(16)
    response = render(request, "login", refusal=refusal, wanted=wanted, proof=proof_of(guest))
    set_cookie(request, response, GUEST_COOKIE, guest, None)
    return response
