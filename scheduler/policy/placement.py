"""Chooses the node for a job, and explains what a job is waiting for if there is none."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from scheduler.policy.states import WaitReason

PAGE_LABEL = "page"  # the label of the job behind POST /crawl. Every node has it.
ARCHIVE_LABEL = "@archive"  # every node that can use the archive has it
# Followed by a release's id. Every node has it, unless it is known to lack the release's libraries.
LIBRARIES_LABEL = "@libraries:"


@dataclass
class NodeCapacity:
    """A node that is alive."""

    node_id: str
    name: str
    labels: frozenset[str]
    slots: int
    busy: int
    unavailable_reason: str = ""
    """Why it takes no jobs, if it takes none."""
    reserved: dict[str, int] = field(default_factory=dict)
    """By label, the reserved slots that are not in use."""
    missing_libraries: dict[str, str] = field(default_factory=dict)
    """By ``@libraries:`` label, why the node does not have that release's libraries."""
    is_ephemeral: bool = False

    @property
    def free(self) -> int:
        return 0 if self.unavailable_reason else max(0, self.slots - self.busy)

    def free_for(self, labels: Collection[str]) -> int:
        for_others = sum(count for label, count in self.reserved.items() if label not in labels)
        return max(0, self.free - for_others)

    def has_room(self, labels: Collection[str]) -> bool:
        return self.free_for(labels) > 0

    def take(self, labels: Collection[str], count: int = 1) -> None:
        self.busy += count
        for label in self.reserved.keys() & labels:
            taken = min(count, self.reserved[label])
            self.reserved[label], count = self.reserved[label] - taken, count - taken


def choose_node(nodes: Iterable[NodeCapacity], labels: Collection[str]) -> NodeCapacity | None:
    """The least loaded node that has a free slot and all of the labels.

    Ephemeral nodes come last, and the fullest of them first, so that the others can go idle.
    """

    def order(node: NodeCapacity) -> tuple[bool, float, int, str]:
        load = node.busy / node.slots
        return node.is_ephemeral, -load if node.is_ephemeral else load, -node.free, node.name

    fit = (node for node in nodes if node.has_room(labels) and _has_labels(node, labels))
    return min(fit, key=order, default=None)


def explain_wait(
    nodes: Collection[NodeCapacity], labels: Collection[str], *, is_scaled: bool = False
) -> tuple[WaitReason, str]:
    fit = [node for node in nodes if _has_labels(node, labels)]
    if is_scaled and not any(_has_labels(node, user_labels(labels)) for node in nodes):
        return WaitReason.NODE, "Waiting for a scaler to start a node for it."
    if not nodes:
        return WaitReason.NODE, "Waiting for a node: none is alive. Start one with `crawlctl node`."
    labels, needs = [label for label in labels if not label.startswith("@")], labels
    if not fit and (labelled := [node for node in nodes if _has_labels(node, labels)]):
        if missing := [
            f"{n.name} {n.missing_libraries[need]}"
            for n in labelled
            for need in n.missing_libraries.keys() & needs
        ]:
            return (
                WaitReason.NODE,
                f"Waiting for a node that has its libraries: {'; '.join(missing[:3])}.",
            )
        return (
            WaitReason.NODE,
            "Waiting for a node that can use the archive. `crawlctl nodes` says why.",
        )
    if not fit:
        return WaitReason.LABELS, (
            f"Waiting for a node with the labels {', '.join(labels)}: no live node has them all. "
            "Start one with `crawlctl node --label`."
        )
    available = [node for node in fit if not node.unavailable_reason]
    if not available:
        reasons = "; ".join(f"{node.name} {node.unavailable_reason}" for node in fit[:3])
        return WaitReason.NODE, f"Waiting for a node that takes jobs: {reasons}."
    if any(node.has_room(needs) for node in available):
        return WaitReason.START, "Waiting to be sent to a node, which has a free slot."
    slots = sum(min(node.busy, node.slots) for node in available)
    return WaitReason.SLOT, f"Waiting for a free slot: {slots} of {slots} that it can use are busy."


def user_labels(labels: Iterable[str]) -> frozenset[str]:
    """Leave out the labels that every healthy node has."""
    return frozenset(each for each in labels if each[:1] not in ("", "@") and each != PAGE_LABEL)


def _has_labels(node: NodeCapacity, labels: Collection[str]) -> bool:
    offered = {*node.labels, *node.reserved, PAGE_LABEL}
    return all(
        label not in node.missing_libraries
        if label.startswith(LIBRARIES_LABEL)
        else label in offered
        for label in labels
    )
