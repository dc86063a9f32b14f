"""Tables for tokens, logins and secrets."""

from datetime import datetime

from sqlalchemy import Text
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.protocol import Role
from scheduler.store.tables.base import Row


class Token(Row):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role]
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class Login(Row):
    """A browser's session, or the one-time ticket in a login link."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    token: Mapped[str]
    """The name of the token that it acts as."""
    is_ticket: Mapped[bool]
    expires_at: Mapped[datetime] = mapped_column(index=True)


class Secret(Row):
    __tablename__ = "secrets"

    project: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    ciphertext: Mapped[str] = mapped_column("sealed", Text)
    set_at: Mapped[datetime]
