"""Metrics of schedulers, nodes and the database."""

from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from scheduler.metrics.families import gauge, single_gauge
from scheduler.store.cluster import lease, nodes, replicas
from scheduler.store.database import Transaction

MAX_NODES = 1000
USAGE = {
    "cpu_ratio": ("cpu_ratio", "The share of the machine's CPU that is in use."),
    "memory_bytes": ("memory", "The machine's total memory."),
    "memory_available_bytes": (
        "memory_available",
        "The memory that is available without swapping.",
    ),
    "disk_bytes": ("disk", "The size of the disk that its folder is on."),
    "disk_free_bytes": ("disk_free", "The free space on the disk that its folder is on."),
}


def collect(tx: Transaction) -> Iterator[Metric]:
    schedulers, leader = replicas.list_alive(tx), lease.current(tx)
    yield single_gauge("replicas", "Schedulers that are alive.", len(schedulers))
    yield single_gauge("leader", "1 if a scheduler leads.", leader is not None)
    leads = {each.name: bool(leader and leader.holder == each.holder) for each in schedulers}
    yield gauge("replica_leads", "1 if the replica leads.", "replica", leads)
    yield single_gauge("database_bytes", "The size of the database.", tx.size())

    # If nodes share a name, as a rebuilt machine does with its old self, the latest one counts.
    latest = sorted(nodes.list_all(tx), key=lambda node: node.seen_at)[-MAX_NODES:]
    by_name, busy = {node.name: node for node in latest}, nodes.busy_slots(tx)
    alive = {name: node for name, node in by_name.items() if nodes.is_alive(tx, node)}
    for name, help_text, series in (
        ("alive", "1 if the node sends heartbeats.", {name: name in alive for name in by_name}),
        (
            "draining",
            "1 if the node is draining.",
            {name: node.draining for name, node in by_name.items()},
        ),
        ("slots", "A live node's slots.", {name: node.slots for name, node in alive.items()}),
        ("busy_slots", "Its slots in use.", {k: busy.get(node.id, 0) for k, node in alive.items()}),
    ):
        yield gauge(f"node_{name}", help_text, "node", series)

    usages = {("scheduler", each.name): each.usage for each in schedulers}
    usages |= {("node", name): node.usage for name, node in alive.items() if node.usage}
    for name, (field, help_text) in USAGE.items():
        values = {machine: getattr(usage, field) for machine, usage in usages.items()}
        yield gauge(f"machine_{name}", help_text, "role name", values)
