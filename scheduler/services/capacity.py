"""Tells a scaler how many slots are wanted, and which nodes to start."""

from collections.abc import Mapping
from datetime import timedelta

from pydantic import BaseModel, Field

from scheduler.policy.placement import user_labels
from scheduler.policy.scaling import (
    LOOK_AHEAD,
    MAX_SCALER_SILENCE,
    NODE_WAIT,
    Labels,
    belongs_to,
    nodes_to_start,
)
from scheduler.policy.spec_types import Duration, Label, StrictModel
from scheduler.policy.units import parse_duration
from scheduler.store.cluster import nodes, pools
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import demand, stats
from scheduler.store.tables import NodePool

MAX_STARTS_AT_ONCE = 50


class Capacity(BaseModel):
    slots_wanted: int
    """The sum of the next three."""
    slots_busy: int
    slots_waiting: int
    """For jobs and deploys that are waiting, without workers that a domain's limit would idle."""
    slots_upcoming: int
    """For schedules that are about to fire."""
    slots: int
    """The slots of the nodes that can take this work, apart from those busy with other work."""
    nodes: int


class LaunchRequest(StrictModel):
    labels: list[Label] = Field(default=[], max_length=100)
    slots: int = Field(ge=1, le=10_000)
    min: int = Field(ge=0)
    max: int = Field(ge=1)
    start_timeout: Duration
    ahead: Duration


def read(db: Database, labels: Labels, *, is_pool: bool, ahead: timedelta = LOOK_AHEAD) -> Capacity:
    with db.read() as tx:
        found = _capacity(tx, user_labels(labels), ahead, is_pool=is_pool)
        is_noted = pools.is_scaled(tx, within=MAX_SCALER_SILENCE / 4)
    if not is_noted:
        with db.write() as tx:
            pools.lock(tx, frozenset())
    return found


def launch(db: Database, request: LaunchRequest) -> list[str]:
    """Name the nodes to start now. Each counts as capacity until it joins or runs out of time."""
    labels = user_labels(request.labels)
    # Read before the nodes, so that one that is just joining is counted twice and not missed.
    with db.write() as tx:
        starting = _starting_slots(tx, pools.lock(tx, labels))
    with db.read() as tx:  # counting the demand takes too long for a write transaction
        found = _capacity(tx, labels, parse_duration(request.ahead), is_pool=True)
        if not _count_to_start(tx, request, found, starting):
            return []
    with db.write() as tx:
        pool = pools.lock(tx, labels)
        starting |= _starting_slots(tx, pool)  # another scaler may have started some meanwhile
        count = _count_to_start(tx, request, found, starting)
        timeout = parse_duration(request.start_timeout)
        return [pools.add_launch(tx, pool, request.slots, timeout) for _ in range(count)]


def cancel_launch(db: Database, name: str) -> None:
    with db.write() as tx:
        pools.end_launch(tx, name)


def may_have_no_node(tx: Transaction) -> bool:
    """Whether a scaler is at work, and has not left a job waiting for too long."""
    if not pools.is_scaled(tx):
        return False
    return all(tx.now - since < NODE_WAIT for _, _, since in stats.queued_by_labels(tx))


def _starting_slots(tx: Transaction, pool: NodePool) -> dict[str, int]:
    """Return the slots of the nodes that are expected to join, by name."""
    return {each.name: each.slots for each in pools.launches(tx, pool)}


def _count_to_start(
    tx: Transaction, request: LaunchRequest, found: Capacity, starting: Mapping[str, int]
) -> int:
    labels = user_labels(request.labels)
    running = [n for n in nodes.list_alive(tx) if n.ephemeral and user_labels(n.labels) == labels]
    count = nodes_to_start(
        missing_slots=found.slots_wanted - found.slots - sum(starting.values()),
        slots_each=request.slots,
        count=len(running) + len(starting),
        bounds=(request.min, request.max),
    )
    return min(count, MAX_STARTS_AT_ONCE)


def _capacity(tx: Transaction, labels: Labels, ahead: timedelta, *, is_pool: bool) -> Capacity:
    def is_counted(needed: Labels) -> bool:
        return belongs_to(labels, needed) if is_pool else labels <= needed

    wanted, every_node = demand.current(tx, ahead).only(is_counted), nodes.capacities(tx)
    if is_pool and labels and not every_node:  # any node can check an egg
        wanted.waiting[labels] = max(wanted.waiting[labels], demand.has_waiting_deploy(tx))
    fit = [n for n in every_node if labels <= {*n.labels, *n.reserved} and not n.unavailable_reason]
    free = sum(node.free_for(labels) if is_pool else node.free for node in fit)
    return Capacity(
        slots_wanted=wanted.total(),
        slots_busy=wanted.busy.total(),
        slots_waiting=wanted.waiting.total(),
        slots_upcoming=wanted.upcoming.total(),
        slots=wanted.busy.total() + free,
        nodes=len(fit),
    )
