"""Schedulers, nodes and the database."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from scheduler.metrics.families import gauge, single_gauge
from scheduler.store.cluster import lease, nodes, replicas
from scheduler.store.database import Transaction

MAX_NODES = 1000
USAGE = {
    "cpu_ratio": ("cpu_ratio", "The busy share of all of its cores."),
    "memory_bytes": ("memory", "In all."),
    "memory_available_bytes": ("memory_available", "Without swapping."),
    "disk_bytes": ("disk", "The size of the disk that its folder is on."),
    "disk_free_bytes": ("disk_free", "On that disk."),
}


def collect(tx: Transaction) -> Iterator[Metric]:
    schedulers, leader = replicas.list_alive(tx), lease.current(tx)
    yield single_gauge("replicas", "Schedulers that are alive.", len(schedulers))
    yield single_gauge("leader", "1 if a scheduler leads.", leader is not None)
    leads = {each.name: bool(leader and leader.holder == each.holder) for each in schedulers}
    yield gauge("replica_leads", "1 if it does.", "replica", leads)
    yield single_gauge("database_bytes", "Its size.", tx.size())

    # Of several with one name, such as a rebuilt machine and what it was, the latest counts.
    latest = sorted(nodes.list_all(tx), key=lambda node: node.seen_at)[-MAX_NODES:]
    fleet, busy = {node.name: node for node in latest}, nodes.busy_slots(tx)
    alive = {name: node for name, node in fleet.items() if nodes.is_alive(tx, node)}
    for name, meaning, series in (
        ("alive", "1 if it reports.", {name: name in alive for name in fleet}),
        ("draining", "1 if it is.", {name: node.draining for name, node in fleet.items()}),
        ("slots", "Of a live node.", {name: node.slots for name, node in alive.items()}),
        ("busy_slots", "Of a live node.", {k: busy.get(node.id, 0) for k, node in alive.items()}),
    ):
        yield gauge(f"node_{name}", meaning, "node", series)

    usages = {("scheduler", each.name): each.usage for each in schedulers}
    usages |= {("node", name): node.usage for name, node in alive.items() if node.usage}
    for name, (field, meaning) in USAGE.items():
        values = {machine: getattr(usage, field) for machine, usage in usages.items()}
        yield gauge(f"machine_{name}", meaning, "role name", values)
