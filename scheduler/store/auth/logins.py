"""Browser sessions. Each acts as a token, and ends if that token is revoked."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from scheduler.store.auth.tokens import digest
from scheduler.store.database import Transaction
from scheduler.store.tables import Login, Token

LOGIN_LIFETIME = timedelta(days=30)
TICKET_LIFETIME = timedelta(minutes=15)
TICKET_PREFIX = "once_"


def create(tx: Transaction, token_name: str) -> str:
    """Return the secret for the browser's cookie."""
    return _add(tx, token_name, secrets.token_hex(24), is_ticket=False)


def issue_ticket(tx: Transaction, token_name: str) -> str:
    return _add(tx, token_name, TICKET_PREFIX + secrets.token_hex(16), is_ticket=True)


def authenticate(tx: Transaction, secret: str) -> Token | None:
    return _token(tx, secret, is_ticket=False)


def redeem(tx: Transaction, ticket: str) -> Token | None:
    """Use up a ticket. If two callers present it at once, only one deletes the row and wins."""
    token = _token(tx, ticket, is_ticket=True)
    return token if token and revoke(tx, ticket) else None


def revoke(tx: Transaction, secret: str) -> bool:
    gone = delete(Login).where(Login.digest == digest(secret))
    return bool(tx.connection().execute(gone).rowcount)


def _add(tx: Transaction, token_name: str, secret: str, *, is_ticket: bool) -> str:
    tx.connection().execute(delete(Login).where(Login.expires_at <= tx.now))
    expiry = tx.now + (TICKET_LIFETIME if is_ticket else LOGIN_LIFETIME)
    tx.add(Login(digest=digest(secret), token=token_name, is_ticket=is_ticket, expires_at=expiry))
    return secret


def _token(tx: Transaction, secret: str, *, is_ticket: bool) -> Token | None:
    valid = (Login.is_ticket == is_ticket, Login.expires_at > tx.now, Token.revoked_at.is_(None))
    query = select(Token).join(Login, Login.token == Token.name)
    return tx.scalar(query.where(Login.digest == digest(secret), *valid))
