"""How the pool's proxies are described to an operator."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from itertools import takewhile
from typing import TYPE_CHECKING

from crawlplatform.rules.proxy_faults import is_down
from crawlplatform.rules.proxy_tier import Tier

if TYPE_CHECKING:
    from crawlplatform.rules.proxy import Proxy

WORD_OR_SEPARATOR = re.compile(r"[^\W_]+|.")
MAX_HINT_LENGTH = 20
UNRELATED_HINT_LENGTH = 4
POOL_IS_EMPTY = (
    "Jobs that have used the pool wait until you add a proxy or cancel them. "
    "New jobs connect to sites directly."
)


class ProxyHealth(StrEnum):
    DOWN = "down"
    """It takes no connection, gives no answer or refuses the login."""
    FAILING = "failing"
    """It answers, but a request has failed because of it."""
    UNCHECKED = "unchecked"
    HEALTHY = "healthy"

    @classmethod
    def of(cls, fault: str, *, has_answered: bool) -> "ProxyHealth":
        if fault:
            return cls.DOWN if is_down(fault) else cls.FAILING
        return cls.HEALTHY if has_answered else cls.UNCHECKED


def describe_added(counts: Mapping[str, int]) -> str:
    """An older scheduler does not say how many it has changed."""
    outcomes = ("added", "changed", "unchanged", "removed")
    parts = (f"{counts[each]:,} {each}" for each in outcomes if each in counts)
    return f"Read {counts['read']:,}: {', '.join(parts)}."


def warnings_for_removal(pool: Sequence["Proxy"], removed_ids: Collection[str]) -> list[str]:
    """Say what happens to jobs if the pool, or one of its tiers, is left without a proxy."""
    before = {proxy.tier for proxy in pool}
    after = {proxy.tier for proxy in pool if proxy.id not in removed_ids}
    if before and not after:
        return [f"This leaves the pool empty. {POOL_IS_EMPTY}"]
    return [
        f"This leaves no {tier} proxy. Jobs that ask for that tier wait, and the others use "
        f"{' or '.join(after)} proxies."
        for tier in Tier
        if tier in before - after
    ]


def login_hints(pool: Iterable["Proxy"]) -> dict[str, str]:
    """Return, by id, the part of a user name that differs from the others on the same gateway.

    A login without a password gets no hint, because its user name is the secret.
    """
    gateways: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for proxy in pool:
        user, _, password = proxy.login.partition(":")
        if password:
            gateways[proxy.address][proxy.id] = user
    return {
        proxy_id: hint
        for users in gateways.values()
        for proxy_id, hint in zip(users, _differences(list(users.values())), strict=True)
        if hint
    }


def _differences(names: list[str]) -> list[str]:
    """Drop the words that all names start or end with, and keep at most half of each name."""
    split = [WORD_OR_SEPARATOR.findall(name) for name in names]
    start = _count_shared_start(split)
    end = _count_shared_start([words[start:][::-1] for words in split])
    limit = MAX_HINT_LENGTH if start or end else UNRELATED_HINT_LENGTH
    middles = ("".join(words[start : len(words) - end]) for words in split)
    return [
        middle[max(0, len(middle) - min(limit, len(name) // 2)) :]
        for name, middle in zip(names, middles, strict=True)
    ]


def _count_shared_start(lists: list[list[str]]) -> int:
    columns = zip(*lists, strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))
