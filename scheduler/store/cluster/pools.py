"""The scalers that ask for capacity, and the nodes that they have started."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select

from crawlplatform.ids import short_id
from scheduler.policy.scaling import MAX_SCALER_SILENCE, Labels
from scheduler.store.columns import insert_new
from scheduler.store.database import Transaction
from scheduler.store.tables import NodeLaunch, NodePool

FORGET_AFTER = timedelta(days=1)


def is_scaled(tx: Transaction, within: timedelta = MAX_SCALER_SILENCE) -> bool:
    """Whether a scaler is at work, so that a node can be expected when one is needed."""
    return tx.find(NodePool, NodePool.polled_at > tx.now - within) is not None


def lock(tx: Transaction, labels: Labels) -> NodePool:
    """Record that a pool's scaler is at work. Two scalers of one pool take turns on the lock."""
    row = {"digest": short_id(sorted(labels)), "polled_at": tx.now}
    if (pool := tx.lock(NodePool, NodePool.digest == row["digest"])) is None:
        tx.execute(delete(NodePool).where(NodePool.polled_at < tx.now - FORGET_AFTER))
        tx.connection().execute(insert_new(tx.dialect, NodePool), row)
        pool = tx.lock(NodePool, NodePool.digest == row["digest"])
    assert pool is not None
    pool.polled_at = tx.now
    return pool


def launches(tx: Transaction, pool: NodePool) -> Sequence[NodeLaunch]:
    """Return the pool's nodes that are still expected to join."""
    own = NodeLaunch.pool == pool.digest
    tx.execute(delete(NodeLaunch).where(own, NodeLaunch.expires_at <= tx.now))
    return tx.scalars(select(NodeLaunch).where(own)).all()


def add_launch(tx: Transaction, pool: NodePool, slots: int, timeout: timedelta) -> str:
    name = f"auto-{secrets.token_hex(5)}"
    tx.add(NodeLaunch(name=name, pool=pool.digest, slots=slots, expires_at=tx.now + timeout))
    return name


def end_launch(tx: Transaction, name: str) -> None:
    tx.execute(delete(NodeLaunch).where(NodeLaunch.name == name))
