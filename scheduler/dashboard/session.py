"""Identifies the visitor of a page, checks their role, and checks a form's CSRF token."""

import hmac
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from crawlplatform.errors import ForbiddenError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db
from scheduler.credentials import is_cross_site, token_of
from scheduler.dashboard.forms import read_form, read_upload
from scheduler.services.auth import Caller, identify
from scheduler.store.alerts import alerts
from scheduler.store.auth import logins
from scheduler.store.database import Database

LOGIN_COOKIE = "crawl_login"
CSRF_FIELD = "csrf"


class NotLoggedInError(Exception):
    pass


class StaleFormError(Exception):
    """One of our own pages sent a form that was made for the browser's previous login."""

    def __init__(self, fields: dict[str, str], *, had_file: bool) -> None:
        self.fields, self.had_file = fields, had_file


@dataclass(frozen=True)
class Visitor:
    caller: Caller
    csrf_token: str
    can_log_out: bool

    def has_role(self, role: str) -> bool:
        return self.caller.role.covers(Role(role))


def _identify_visitor(request: Request, db: Database) -> Visitor | None:
    """The cookie wins over the header, because a browser never forgets a Basic password."""
    if secret := request.cookies.get(LOGIN_COOKIE):
        with db.read() as tx:
            token = logins.authenticate(tx, secret)
        if token:
            return Visitor(Caller(name=token.name, role=token.role), csrf_token_for(secret), True)
    if "authorization" in request.headers:
        secret = token_of(request.method, request.headers.get)
        return Visitor(identify(db, secret), csrf_token_for(secret), False)
    return None


def _visitor(request: Request, db: Db) -> Visitor:
    if (visitor := _identify_visitor(request, db)) is None:
        raise NotLoggedInError
    visitor.caller.require(Role.READ)
    with db.read() as tx:
        request.state.open_alerts = sum(alerts.count_open(tx).values())
        request.state.visitor, request.state.now = visitor, tx.now
    return visitor


CurrentVisitor = Annotated[Visitor, Depends(_visitor)]


async def require_login(request: Request, visitor: CurrentVisitor) -> None:
    """Every page but the login depends on this, so every POST has its CSRF token checked."""
    if request.method != "POST":
        return
    form = await read_form(request)
    try:
        check_csrf(request, form, visitor.csrf_token)
    except ForbiddenError:
        if is_cross_site(request.headers.get) or not form.get(CSRF_FIELD):
            raise
        raise StaleFormError(form, had_file=bool(await read_upload(request))) from None


def authorize(request: Request, role: Role, *, is_rate_limited: bool = False) -> None:
    """Check the visitor's role and submit rate, as the API's route for the same change does."""
    caller: Caller = request.state.visitor.caller
    caller.require(role)
    if is_rate_limited:
        request.app.state.rate_limiter.acquire(caller.name, time.monotonic())


def csrf_token_for(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def check_csrf(request: Request, form: dict[str, str], csrf_token: str | None) -> None:
    if is_cross_site(request.headers.get):
        raise ForbiddenError("a page of another site sent this form, so it is refused")
    if not (
        csrf_token and hmac.compare_digest(form.get(CSRF_FIELD, "").encode(), csrf_token.encode())
    ):
        raise ForbiddenError("this form is out of date, or cookies are off; load its page again")


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None
) -> None:
    """The cookie is SameSite=Lax, so that the link in an alert still finds the login."""
    # This header is trusted from anyone, since a false one only makes the sender's own cookie
    # stricter.
    forwarded = request.headers.get("x-forwarded-proto", "").lower().startswith("https")
    secure = forwarded or request.scope["scheme"] == "https"
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
