"""Which node a job goes to, and what a job is waiting for when it goes to none."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scheduler.policy.states import Wait


@dataclass
class Capacity:
    """A node that is alive."""

    node_id: str
    name: str
    labels: frozenset[str]
    slots: int
    busy: int
    obstacle: str = ""
    """Why it takes no jobs, if it takes none."""

    @property
    def free(self) -> int:
        return 0 if self.obstacle else max(0, self.slots - self.busy)


def choose_node(nodes: Iterable[Capacity], labels: Collection[str]) -> Capacity | None:
    """The least loaded node that has a free slot and all of the labels."""
    fit = (node for node in nodes if node.free and node.labels.issuperset(labels))
    return min(fit, key=lambda node: (node.busy / node.slots, -node.free, node.name), default=None)


def explain_wait(nodes: Collection[Capacity], labels: Collection[str]) -> tuple[Wait, str]:
    if not nodes:
        return Wait.NODE, "Waiting for a node: none is alive. Start one with `crawlctl node`."
    fit = [node for node in nodes if node.labels.issuperset(labels)]
    if not fit:
        return Wait.LABELS, (
            f"Waiting for a node with the labels {', '.join(labels)}: no live node has them all. "
            "Start one with `crawlctl node --label`."
        )
    willing = [node for node in fit if not node.obstacle]
    if not willing:
        obstacles = "; ".join(f"{node.name} {node.obstacle}" for node in fit[:3])
        return Wait.NODE, f"Waiting for a node that takes jobs: {obstacles}."
    if any(node.free for node in willing):
        return Wait.START, "Waiting to be sent to a node, which has a free slot."
    slots = sum(node.slots for node in willing)
    return Wait.SLOT, f"Waiting for a free slot: {slots} of {slots} that it can use are busy."
