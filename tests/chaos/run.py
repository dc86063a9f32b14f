"""Injects faults into a real cluster while its schedules fire.

The seed fixes the random choices, but not what the processes are doing when each fault strikes.
"""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import cycle

from crawlplatform.client import persist
from crawlplatform.errors import UnavailableError
from scheduler.cli.connection import every_result
from tests.chaos.audit import audit, leftovers
from tests.chaos.deployment import STRUCK_NODES, Deployment
from tests.chaos.faults import CENTRAL, PERIPHERAL
from tests.chaos.storage import unfinished_jobs
from tests.chaos.workload import Workload
from tests.support.cluster import Api
from tests.support.waiting import until

SECONDS_BETWEEN_FAULTS = (0.5, 4.5)
LAST_RECOVERY_SECONDS = 10  # the schedules go on this long, so that they have to recover
SETTLE_SECONDS = 300


@dataclass
class Injection:
    """A fault, with the times at which it began and was undone."""

    fault: Callable
    start: datetime
    end: datetime | None = None


@dataclass
class Result:
    faults: Counter
    checked: Counter
    violations: list


def run_chaos(folder, *, database, faults, seed, judges_canary):
    with Deployment(folder, database) as cluster, Workload() as workload:
        workload.start(cluster.api)
        run = ChaosRun(cluster, workload, seed)
        run.inject_faults(faults)
        run.settle()
        violations, checked = audit(run, judges_canary=judges_canary)
        return Result(Counter(each.fault.__name__ for each in run.injections), checked, violations)


class ChaosRun:
    def __init__(self, cluster, workload, seed):
        self.cluster, self.workload = cluster, workload
        self.nodes = [cluster.nodes[name] for name in STRUCK_NODES]
        self.random = random.Random(seed)
        self.impatient_api = Api(cluster.urls, cluster.token, timeout=0.5)
        self.crowd_token = cluster.api.new_token("submit")
        self.injections = []
        self._active = []

    def is_available(self, candidate):
        """Return whether this target is free of faults at the moment."""
        return all(candidate not in recovery.targets for recovery, _ in self._active)

    def pick(self, candidates):
        available = list(filter(self.is_available, filter(None, candidates)))
        return self.random.choice(available) if available else None

    def inject_faults(self, count):
        for fault in self._draw_faults():
            start = datetime.now(UTC)
            if not (recovery := fault(self)):
                continue
            self.injections.append(Injection(fault, start))
            self._active.append((recovery, self.injections[-1]))
            self._record(fault.__name__)
            if len(self.injections) == count:
                return
            self._wait_and_recover(self.random.uniform(*SECONDS_BETWEEN_FAULTS))

    def settle(self):
        """Undo the remaining faults, pause the schedules, and wait for all work to end."""
        while self._active:
            self._wait_and_recover(0.1)
        time.sleep(LAST_RECOVERY_SECONDS)
        api = self.cluster.api
        for url in self.cluster.urls:
            self.cluster.wait_for_scheduler(url)
        for name, plan in self.workload.plans.items():
            plan.paused_after = datetime.now(UTC)
            persist(partial(api.call, "POST", f"/api/schedules/{name}/pause"))
            plan.paused_by = datetime.now(UTC)
        with suppress(AssertionError):  # the audit says what never settled
            until(self._has_settled, seconds=SETTLE_SECONDS, pause=1)

    def _draw_faults(self):
        """Draw without replacement, which gives even a short run many kinds of fault.

        Every other round spares the schedulers and the database, so that the canary can be judged.
        """
        for weights in cycle([PERIPHERAL | CENTRAL, PERIPHERAL]):
            total = sum(weights.values())
            yield from self.random.sample(list(weights), total, counts=weights.values())

    def _has_settled(self):
        with suppress(UnavailableError):
            status = self.cluster.api.get("/daemonstatus.json")
            if status["pending"] or status["running"] or leftovers(self.cluster):
                return False
            if unfinished_jobs(self.cluster):
                return False
            jobs = every_result(self.cluster.api, "/api/jobs", limit=1000)
            posted = {event["job"] for event in self.workload.events}
            return all(job["id"] in posted for job in jobs if job["schedule"])
        return False

    def _wait_and_recover(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for recovery, injection in [each for each in self._active if each[0].is_due()]:
                recovery.apply()
                injection.end = datetime.now(UTC)
                self._active.remove((recovery, injection))
                self._record(f"{injection.fault.__name__} undone")
            time.sleep(0.1)

    def _record(self, event):
        with (self.cluster.folder / "faults.log").open("a") as log:
            print(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3], event, file=log)
