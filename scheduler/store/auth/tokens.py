"""Access tokens. Only their digests are stored."""

import hashlib
import secrets
from collections.abc import Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, LeaseRow, Token


def generate() -> str:
    return "crawl_" + secrets.token_hex(24)


def digest(secret: str) -> str:
    # Tokens are long and random, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def lock_all(tx: Transaction) -> None:
    """Serialize changes to tokens, such as two replicas that each create the first admin."""
    tx.lock(LeaseRow, LeaseRow.name == "tokens")


def add(tx: Transaction, name: str, role: Role, secret: str) -> Token:
    if tx.get(Token, name):
        raise ConflictError(f"name: {name!r} is taken, perhaps by a revoked token; choose another")
    token = Token(name=name, digest=digest(secret), role=role, created_at=tx.now)
    tx.add(token)
    return token


def register(tx: Transaction, prefix: str, role: Role, secret: str) -> Token:
    """Register a token that the operator holds. A known one keeps its role, or stays revoked."""
    known = tx.find(Token, Token.digest == digest(secret))
    return known or add(tx, f"{prefix}-{digest(secret)[:6]}", role, secret)


def authenticate(tx: Transaction, secret: str) -> Token | None:
    return tx.find(Token, Token.digest == digest(secret), Token.revoked_at.is_(None))


def belongs_to_attempt(tx: Transaction, secret: str, attempt_id: str) -> bool:
    return tx.scalar(select(Attempt.token_digest).where(Attempt.id == attempt_id)) == digest(secret)


def any_admin(tx: Transaction) -> bool:
    return tx.find(Token, Token.role == Role.ADMIN, Token.revoked_at.is_(None)) is not None


def list_all(tx: Transaction) -> Sequence[Token]:
    return tx.scalars(select(Token).order_by(Token.created_at)).all()


def revoke(tx: Transaction, name: str) -> Token:
    lock_all(tx)
    token = tx.get(Token, name)
    if token is None:
        raise NotFoundError(f"there is no token {name!r}; `crawlctl tokens` lists them")
    token.revoked_at = token.revoked_at or tx.now
    if not any_admin(tx):
        raise ConflictError(f"{name!r} is the last admin token; create another one first")
    return token
