"""Who is looking at a page, and whether a form really came from one of ours."""

import hmac
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from crawlplatform.errors import ForbiddenError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Caller, Db, identify
from scheduler.credentials import is_cross_site, token_of
from scheduler.store.alerts import alerts
from scheduler.store.auth import logins
from scheduler.store.database import Database

LOGIN_COOKIE = "crawl_login"
PROOF_FIELD = "csrf"


class NotLoggedInError(Exception):
    pass


@dataclass(frozen=True)
class Visitor:
    caller: Caller
    proof: str
    """What its forms carry."""
    can_log_out: bool

    def may(self, role: str) -> bool:
        return self.caller.role.covers(Role(role))

    def insist_on(self, role: Role) -> None:
        if not self.may(role):
            raise ForbiddenError(
                f"this needs a token with the role {role}, "
                f"and {self.caller.name} has {self.caller.role}"
            )


def recognize(request: Request, db: Database) -> Visitor | None:
    """The cookie comes first, since a browser cannot be made to forget a Basic password."""
    if secret := request.cookies.get(LOGIN_COOKIE):
        with db.read() as tx:
            token = logins.authenticate(tx, secret)
        if token:
            return Visitor(Caller(name=token.name, role=token.role), proof_of(secret), True)
    if "authorization" in request.headers:
        secret = token_of(request.method, request.headers.get)
        return Visitor(identify(db, secret), proof_of(secret), False)
    return None


def _visitor(request: Request, db: Db) -> Visitor:
    if (visitor := recognize(request, db)) is None:
        raise NotLoggedInError
    visitor.insist_on(Role.READ)
    with db.read() as tx:
        request.state.open_alerts = sum(alerts.count_open(tx).values())
        request.state.visitor, request.state.now = visitor, tx.now
    return visitor


Visiting = Annotated[Visitor, Depends(_visitor)]


async def admit(request: Request, visitor: Visiting) -> None:
    """Every page but the login depends on this, so no POST can go without its proof."""
    if request.method == "POST":
        insist_on_proof(request, await typed_in(request), visitor.proof)


async def typed_in(request: Request) -> dict[str, str]:
    form = await request.form(max_files=0)
    return {name: value for name, value in form.items() if isinstance(value, str)}


Typed = Annotated[dict[str, str], Depends(typed_in)]


def proof_of(secret: str) -> str:
    return hmac.new(secret.encode(), b"form", "sha256").hexdigest()


def insist_on_proof(request: Request, typed: dict[str, str], proof: str | None) -> None:
    if is_cross_site(request.headers.get):
        raise ForbiddenError("a page of another site sent this form, so it is refused")
    if not (proof and hmac.compare_digest(typed.get(PROOF_FIELD, "").encode(), proof.encode())):
        raise ForbiddenError("this form is out of date, or cookies are off; load its page again")


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None
) -> None:
    """Lax, because the link in an alert comes from another site and must find the login."""
    # Any proxy is believed here: a false claim only makes the claimant's own cookie stricter.
    forwarded = request.headers.get("x-forwarded-proto", "").lower().startswith("https")
    secure = forwarded or request.scope["scheme"] == "https"
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")
