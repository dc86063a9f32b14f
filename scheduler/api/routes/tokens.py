"""/api/tokens, /api/whoami and /api/logins"""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.protocol import Role
from scheduler.api.dependencies import ADMIN, READ, AnyCaller, Db
from scheduler.policy.spec_types import Name, StrictModel
from scheduler.services.auth import Caller
from scheduler.services.views import Page, from_row
from scheduler.store.auth import logins, tokens

router = APIRouter(prefix="/api", tags=["tokens"])


class TokenRequest(StrictModel):
    name: Name
    role: Role


class TokenView(BaseModel):
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Caller):
    token: str
    """The token's secret, which is never shown again."""


class LoginLink(BaseModel):
    path: str
    """The secret is in the fragment, which a browser never sends to a server or a proxy."""
    expires_at: datetime


@router.post("/logins", status_code=201)
def create_login_link(db: Db, caller: Annotated[Caller, READ]) -> LoginLink:
    """Create a link that logs one browser in to the dashboard as the caller."""
    with db.write() as tx:
        ticket = logins.issue_ticket(tx, caller.name)
        return LoginLink(path=f"/login#{ticket}", expires_at=tx.now + logins.TICKET_LIFETIME)


@router.get("/whoami")
def who_am_i(caller: AnyCaller) -> Caller:
    return caller


@router.get("/tokens", dependencies=[ADMIN])
def list_tokens(db: Db) -> Page[TokenView]:
    with db.read() as tx:
        return Page(results=[from_row(TokenView, token) for token in tokens.list_all(tx)])


@router.post("/tokens", status_code=201, dependencies=[ADMIN])
def create_token(request: TokenRequest, db: Db) -> NewToken:
    secret = tokens.generate()
    with db.write() as tx:
        tokens.add(tx, request.name, request.role, secret)
    return NewToken(name=request.name, role=request.role, token=secret)


@router.delete("/tokens/{name}", dependencies=[ADMIN])
def revoke_token(name: str, db: Db) -> TokenView:
    with db.write() as tx:
        return from_row(TokenView, tokens.revoke(tx, name))
