"""What holds jobs up although nothing has failed: the queue, pauses, the pool and releases."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from crawlplatform.rules.domain_rules import DEFAULT
from crawlplatform.rules.proxy_faults import POOL_EMPTIED, TIER_IS_EMPTY
from scheduler.policy.diagnosis import Check, error, warning
from scheduler.policy.placement import explain_wait
from scheduler.policy.scaling import NODE_WAIT
from scheduler.policy.states import WaitReason
from scheduler.policy.units import show_count, show_duration, show_names
from scheduler.store.cluster import domains, nodes, pools
from scheduler.store.database import Transaction
from scheduler.store.jobs import stats
from scheduler.store.releases import releases
from scheduler.store.schedules import search
from scheduler.store.tables import Release

LONG_WAIT = timedelta(minutes=5)
DOMAINS_NAMED = 5
SPIDERS_NAMED = 20


def find(tx: Transaction) -> list[Check]:
    fix = "Deploy a release that has the spider, or change the schedule."
    gone = (error("projects", each, fix) for each in missing_spiders(tx, releases.list_active(tx)))
    return [*_in_queue(tx), *_paused_domains(tx), *_lack_of_proxies(tx), *gone]


def missing_spiders(tx: Transaction, found: Sequence[Release]) -> list[str]:
    """Return a sentence for each spider that a schedule runs, and that its release lacks."""
    by_project = {release.project: release for release in found}
    missing = search.without_spider(tx, {release.project: release.spiders for release in found})
    return [
        f"Version {by_project[project].version} of {project} has no spider {spider}, so the "
        f"schedule {show_names(schedules, 1)} cannot run."
        for (project, spider), schedules in missing.items()
    ][:SPIDERS_NAMED]


def _in_queue(tx: Transaction) -> Iterator[Check]:
    groups = stats.queued_by_labels(tx)
    capacities = nodes.capacities(tx) if groups else []
    is_scaled = pools.is_scaled(tx)
    for labels, count, ready_since in groups:
        reason, why = explain_wait(capacities, labels, is_scaled=is_scaled)
        waited, jobs = tx.now - ready_since, show_count(count, "queued job")
        if waited < NODE_WAIT and is_scaled:
            continue
        if reason in (WaitReason.NODE, WaitReason.LABELS):
            yield error("queue", f"No node can take {jobs}.", why)
        elif waited > LONG_WAIT:
            minutes = timedelta(minutes=waited // timedelta(minutes=1))
            yield warning("queue", f"The oldest of {jobs} is {show_duration(minutes)} late.", why)


def _paused_domains(tx: Transaction) -> Iterator[Check]:
    fix = "Their requests wait until someone resumes them."
    if DEFAULT in (names := domains.paused_names(tx)):
        yield error("domains", "Every domain is paused.", f"{fix} Resume the default rule, *.")
    elif names:
        yield warning("domains", f"Domains are paused: {show_names(names, DOMAINS_NAMED)}.", fix)


def _lack_of_proxies(tx: Transaction) -> Iterator[Check]:
    count, why = stats.waiting_because(tx, POOL_EMPTIED, TIER_IS_EMPTY)
    if count:
        yield error(
            "proxies", f"The pool has no proxy for {show_count(count, 'running job')}.", why
        )
