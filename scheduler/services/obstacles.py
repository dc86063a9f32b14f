"""What keeps jobs from running although nothing has failed: the queue's state, and pauses."""

from collections.abc import Iterator
from datetime import timedelta

from crawlplatform.rules.domain_rules import DEFAULT
from scheduler.policy.diagnosis import Check, error, warning
from scheduler.policy.placement import explain_wait
from scheduler.policy.states import WaitReason
from scheduler.policy.units import show_count, show_duration
from scheduler.store.cluster import domains, nodes
from scheduler.store.database import Transaction
from scheduler.store.jobs import stats

LONG_WAIT = timedelta(minutes=5)
DOMAINS_NAMED = 5


def in_queue(tx: Transaction) -> Iterator[Check]:
    groups = stats.queued_by_labels(tx)
    capacities = nodes.capacities(tx) if groups else []
    for labels, count, ready_since in groups:
        reason, why = explain_wait(capacities, labels)
        waited, jobs = tx.now - ready_since, show_count(count, "queued job")
        if reason in (WaitReason.NODE, WaitReason.LABELS):
            yield error("queue", f"No node can take {jobs}.", why)
        elif waited > LONG_WAIT:
            minutes = timedelta(minutes=waited // timedelta(minutes=1))
            yield warning("queue", f"The oldest of {jobs} is {show_duration(minutes)} late.", why)


def paused_domains(tx: Transaction) -> Iterator[Check]:
    fix = "Their requests wait until someone resumes them."
    if DEFAULT in (names := domains.paused_names(tx)):
        yield error("domains", "Every domain is paused.", f"{fix} Resume the default rule, *.")
    elif names:
        more = len(names) - DOMAINS_NAMED
        listed = ", ".join(names[:DOMAINS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        yield warning("domains", f"Domains are paused: {listed}.", fix)
