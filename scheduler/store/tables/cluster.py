"""Tables for the lease, machines, domain rules, proxies and metric counters."""

from datetime import datetime

from sqlalchemy import JSON, String, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.protocol import Usage
from crawlplatform.rules.domain_rules import Rule
from crawlplatform.rules.proxy import Proxy
from scheduler.store.tables.base import Row


class LeaseRow(Row):
    """The row "leader" says which replica leads.

    The rows "fence", "tokens", "pages" and "domains" exist to be locked. The epoch of "domains"
    also counts the changes to domain rules and proxies.
    """

    __tablename__ = "lease"

    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str] = mapped_column(String(128))
    epoch: Mapped[int]
    expires_at: Mapped[datetime]
    uninterrupted_since: Mapped[datetime] = mapped_column("steady_since")
    """The end of the last gap in leadership, whether a replica or the database caused it."""
    clock_step: Mapped[float | None]
    """The seconds by which the database's clock was stepped, until stored times are adjusted."""


class Node(Row):
    __tablename__ = "nodes"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    url: Mapped[str] = mapped_column(String(255))
    key: Mapped[str]
    """Authenticates calls to the node, which can only name attempts and releases stored here."""
    slots: Mapped[int]
    labels: Mapped[list[str]]
    reserved: Mapped[dict[str, int]]
    problem: Mapped[str] = mapped_column(Text)
    archive_problem: Mapped[str] = mapped_column(String(500), default="")
    missing_libraries: Mapped[dict[str, str]] = mapped_column("lacking", JSON)
    """By the id of an active release, why the node does not have that release's libraries."""
    version: Mapped[str]
    python: Mapped[str | None]
    """Its Python version. Null if the node is too old to report it."""
    usage: Mapped[Usage | None]
    draining: Mapped[bool] = mapped_column(default=False)
    ephemeral: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is expected to go, so it leaves the list when it does, and raises no alert."""
    seen_at: Mapped[datetime]
    suspended_until: Mapped[datetime | None] = mapped_column("shunned_until")
    suspension_cause: Mapped[str] = mapped_column("shunned_for", Text, default="")


class NodePool(Row):
    """A set of labels for which a scaler starts nodes."""

    __tablename__ = "node_pools"

    digest: Mapped[str] = mapped_column(primary_key=True)
    polled_at: Mapped[datetime]


class NodeLaunch(Row):
    """A node that `crawlctl autoscale` has started, and that has not yet joined."""

    __tablename__ = "node_launches"

    name: Mapped[str] = mapped_column(primary_key=True)
    pool: Mapped[str]
    slots: Mapped[int]
    expires_at: Mapped[datetime]


class Replica(Row):
    __tablename__ = "replicas"

    name: Mapped[str] = mapped_column(String(128), primary_key=True)
    """Its host and port, which stay the same after a restart."""
    holder: Mapped[str] = mapped_column(String(128))
    """Its name in the lease."""
    version: Mapped[str]
    usage: Mapped[Usage]
    fingerprints: Mapped[dict[str, int]]
    """Checksums of the settings on which replicas must agree."""
    stopped_loops: Mapped[list[str] | None]
    seen_at: Mapped[datetime]


class DomainRule(Row):
    __tablename__ = "domain_rules"

    name: Mapped[str] = mapped_column(String(253), primary_key=True)
    rule: Mapped[Rule]


class ProxyRow(Row):
    __tablename__ = "proxies"

    id: Mapped[str] = mapped_column(primary_key=True)
    proxy: Mapped[Proxy]


class CounterRow(Row):
    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
