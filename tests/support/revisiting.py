"""Simulates a schedule that visits only some of its tasks in each run. A run is one second."""

import math
from itertools import count

from scheduler.policy.revisits import Candidate, Visits, choose


def mixed_rates(chance, size, runs):
    """Return the tasks that change before each run: 60% never, and others every 3 to 200 runs."""
    periods = {at: 3 * (200 / 3) ** chance.random() for at in range(size) if chance.random() < 0.4}
    return [
        {at for at, period in periods.items() if chance.random() < 1 / period} for _ in range(runs)
    ]


def by_policy(share, max_age):
    return lambda tasks: choose(tasks, share, max_age - 1)


def round_robin(share):
    turns = count()
    return lambda tasks: [next(turns) % len(tasks) for _ in range(math.ceil(share * len(tasks)))]


def staleness(size, runs, pick):
    """Return the mean share of the tasks that are stale after a run, and the number of visits."""
    last, visits, stale = [None] * size, [Visits()] * size, set()
    known, total, visited = [(0, 0)] * size, 0, 0
    for now, changed in enumerate(runs):
        stale |= changed
        tasks = [
            Candidate(math.inf, is_new=True) if at is None else Candidate(now - at, *each)
            for at, each in zip(last, known, strict=True)
        ]
        for at in pick(tasks):
            if last[at] is not None:
                visits[at] = visits[at].plus(now - last[at], has_changed=at in stale)
                known[at] = visits[at].changes, visits[at].period
            last[at], visited = now, visited + 1
            stale.discard(at)
        total += len(stale)
    return total / size / len(runs), visited
