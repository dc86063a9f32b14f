"""The ledger of a process that has no Redis. It follows the Lua files, less what needs rivals."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from crawlplatform.cluster.backoff import Health
from crawlplatform.cluster.ledger import LONGEST_WAIT, Ask, Permit, Receipt, Wait


@dataclass
class Account:
    last: float = -math.inf
    paused_until: float = -math.inf
    cause: str = ""
    epoch: int = 0
    streak: int = 0
    health: Health = field(default_factory=Health)
    permits: set[str] = field(default_factory=set)
    window: dict[str, float] = field(default_factory=dict)


class LocalLedger:
    shared = False

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._accounts: dict[str, Account] = defaultdict(Account)
        self._notes: dict[str, tuple[bytes, float]] = {}

    def acquire(self, ask: Ask) -> Permit | Wait:
        now, account = self._clock(), self._accounts[ask.domain]
        if now < account.paused_until:
            return Wait(min(account.paused_until - now, LONGEST_WAIT), account.cause)
        if len(account.permits) >= max(1, ask.concurrency // account.health.slowdown):
            return Wait(LONGEST_WAIT)  # or less: a release wakes the process's own waiters
        interval = ask.interval * account.health.slowdown
        ready = max(account.last + interval, _room_in_window(account, interval, now))
        if now < ready:
            return Wait(min(ready - now, LONGEST_WAIT))
        account.last = max(ready, now - min(interval / 4, 0.01))
        account.permits.add(ask.permit_id)
        account.window[ask.permit_id] = now
        return Permit(ask.domain, ask.permit_id, now, account.epoch, account.health)

    def renew(self, permits: Collection[Permit]) -> None:
        """These permits end with their process, so they need no expiry."""

    def release(self, permit: Permit, receipt: Receipt) -> None:
        account, reaction = self._accounts[permit.domain], receipt.reaction
        account.permits.discard(permit.id)
        account.window[permit.id] = permit.granted_at + receipt.held_up
        current = permit.epoch == account.epoch
        account.streak += current
        if (account.streak if current else 1) < reaction.in_a_row:
            return
        if current:
            account.health, account.streak = reaction.health, 0
            account.epoch += bool(reaction.pause)
        if reaction.pause and (until := self._clock() + reaction.pause) > account.paused_until:
            account.paused_until, account.cause = until, reaction.cause

    def read_note(self, name: str) -> bytes | None:
        value, expires = self._notes.get(name, (None, 0.0))
        return value if self._clock() < expires else None

    def write_note(self, name: str, value: bytes, seconds: float) -> None:
        self._notes[name] = (value, self._clock() + seconds)

    def lock(self, name: str, holder: str, seconds: float) -> bool:
        if self.read_note(name) not in (None, holder.encode()):
            return False
        self.write_note(name, holder.encode(), seconds)
        return True


def _room_in_window(account: Account, interval: float, now: float) -> float:
    size = max(1, math.floor(1 / interval + 1e-9))
    span = size * interval
    if len(account.window) >= size:
        account.window = {id_: at for id_, at in account.window.items() if at > now - span}
    if len(account.window) < size:
        return -math.inf
    return sorted(account.window.values())[-size] + span
