"""Who is calling, what their role allows, and how fast they may submit work."""

import threading

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, ForbiddenError, TooFastError, UnauthorizedError
from crawlplatform.protocol import Role
from crawlplatform.rules.rates import interval_of
from scheduler.store.auth import logins, tokens
from scheduler.store.database import Database

BURST_SECONDS = 10
UNKNOWN_TOKEN = "the token is unknown or revoked; ask an admin for a new one"


class Caller(BaseModel):
    name: str
    role: Role

    def require(self, role: Role) -> None:
        if not self.role.covers(role):
            raise ForbiddenError(
                f"this needs a token with the role {role}, but the token {self.name!r} has the "
                f"role {self.role}"
            )


class SubmitRateLimiter:
    """Limits each token to a rate. After a pause, it may send ``BURST_SECONDS``' worth at once."""

    def __init__(self, rate: str) -> None:
        self._rate, self._interval = rate, interval_of(rate)
        self._busy_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def acquire(self, name: str, now: float) -> None:
        with self._lock:
            busy_until = max(self._busy_until.get(name, now), now)
            if busy_until - now >= BURST_SECONDS:
                raise TooFastError(f"{name} may submit {self._rate}; send this again later")
            self._busy_until[name] = busy_until + self._interval


def identify(db: Database, secret: str) -> Caller:
    with db.read() as tx:
        token = tokens.authenticate(tx, secret)
    if token is None:
        raise UnauthorizedError(UNKNOWN_TOKEN)
    return Caller(name=token.name, role=token.role)


def check_attempt_token(db: Database, attempt_id: str, secret: str) -> None:
    """Raise ConflictError, which makes an attempt stop, unless the token is the attempt's own."""
    with db.read() as tx:
        if not tokens.belongs_to_attempt(tx, secret, attempt_id):
            raise ConflictError(f"attempt {attempt_id} is unknown, or this is not its token")


def log_in(db: Database, secret: str, previous_login: str) -> str:
    """Exchange a token or a login link's ticket for a login, which replaces the previous one."""
    with db.write() as tx:
        token = tokens.authenticate(tx, secret) or logins.redeem(tx, secret)
        if token is None and secret.startswith(logins.TICKET_PREFIX):
            # Someone who opens their link a second time is probably still logged in.
            token = logins.authenticate(tx, previous_login)
            if token is None:
                raise UnauthorizedError(
                    "this link has been used or has expired; `crawlctl dashboard` prints a new one"
                )
        if token is None:
            raise UnauthorizedError(UNKNOWN_TOKEN)
        if not token.role.covers(Role.READ):
            raise ForbiddenError(
                "that is a node's token; use one with the role read, submit or admin"
            )
        logins.revoke(tx, previous_login)
        return logins.create(tx, token.name)
