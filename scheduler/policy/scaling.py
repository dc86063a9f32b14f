"""How many slots work can use, and how many nodes to start for it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from crawlplatform.rules.domain_rules import Rules
from crawlplatform.rules.fetch_methods import HTTP
from scheduler.policy.specs import JobSpec

LOOK_AHEAD = timedelta(minutes=1)
# A scaler that has not asked for this long is taken to have stopped.
MAX_SCALER_SILENCE = timedelta(minutes=2)
# How long work may wait for a scaler's node before that is a problem.
NODE_WAIT = timedelta(minutes=10)
DEPLOY_WAIT = timedelta(minutes=5)
# Low estimates of the pages that one worker fetches in a second.
HTTP_RATE, BROWSER_RATE = 20, 1
SITE = re.compile(r"https?://[A-Za-z0-9.-]{1,253}(?=[:/?#]|$)")

Labels = frozenset[str]


@dataclass
class Demand:
    """Slots, by the labels that their work needs."""

    busy: Counter[Labels] = field(default_factory=Counter)
    waiting: Counter[Labels] = field(default_factory=Counter)
    upcoming: Counter[Labels] = field(default_factory=Counter)

    def only(self, is_wanted: Callable[[Labels], bool]) -> "Demand":
        parts = (self.busy, self.waiting, self.upcoming)
        return Demand(*(Counter({k: n for k, n in each.items() if is_wanted(k)}) for each in parts))

    def total(self) -> int:
        return self.busy.total() + self.waiting.total() + self.upcoming.total()

    def by_label(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for labels, slots in (self.busy + self.waiting + self.upcoming).items():
            found.update(dict.fromkeys(labels, slots))
        return found


def belongs_to(pool: Labels, labels: Labels) -> bool:
    """A pool with labels is for work that needs one of them, and the pool without for the rest."""
    return labels <= pool and bool(labels) == bool(pool)


def start_urls(spec: JobSpec) -> list[str]:
    """Return the scheme and host of each argument that is a URL."""
    return [found[0] for each in spec.args.values() if (found := SITE.match(each))]


def useful_workers(spec: JobSpec, wanted: int, rules: Rules, limited: Sequence[bool | None]) -> int:
    """Return how many workers would not just wait for a domain's limit.

    ``limited`` says whether each active attempt mostly waits for a limit, and has None for one that
    does not know yet. The first estimate comes from the rule of the domain in the job's arguments.
    """
    if wanted <= 1:
        return wanted
    if True in limited:
        return min(wanted, len(limited))
    estimate = wanted
    if len(domains := set(map(rules.domain_for, start_urls(spec)))) == 1:
        limit = rules.limit_of(domains.pop())
        rate = HTTP_RATE if spec.engine in (None, HTTP) and not spec.screenshot else BROWSER_RATE
        estimate = min(math.ceil(1 / limit.interval / rate), limit.concurrency)
    # Doubling only once all have answered keeps the count from running ahead of the evidence.
    measured = len(limited) if None in limited else 2 * len(limited)
    return min(wanted, max(estimate, measured))


def nodes_to_start(
    *, missing_slots: int, slots_each: int, count: int, bounds: tuple[int, int]
) -> int:
    """``count`` is the pool's nodes that are running or starting."""
    lowest, highest = bounds
    needed = max(math.ceil(missing_slots / slots_each), lowest - count)
    return max(0, min(needed, highest - count))
