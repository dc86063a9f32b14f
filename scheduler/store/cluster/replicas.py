"""The schedulers that are running."""

from collections.abc import Sequence
from datetime import timedelta

from packaging.version import Version
from pydantic import BaseModel
from sqlalchemy import bindparam, delete, select

from crawlplatform.errors import InvalidError
from scheduler.policy import documents
from scheduler.store.database import Transaction
from scheduler.store.tables import Replica

REPORT_EVERY = timedelta(seconds=5)
MAX_SILENCE = 3 * REPORT_EVERY
# A replica that has been silent for less than this may be running, and only cut off.
GONE_AFTER = timedelta(minutes=1)
DELETE_AFTER = timedelta(days=1)
_ANY_OTHER = select(Replica.name).where(
    Replica.name != bindparam("own"), Replica.seen_at > bindparam("since")
)


def check_in(tx: Transaction, replica: Replica) -> None:
    replica.seen_at = tx.now
    tx.merge(replica)


def remove(tx: Transaction, name: str) -> None:
    tx.execute(delete(Replica).where(Replica.name == name))


def list_all(tx: Transaction) -> Sequence[Replica]:
    return tx.scalars(select(Replica).order_by(Replica.name)).all()


def list_alive(tx: Transaction, silence: timedelta = MAX_SILENCE) -> list[Replica]:
    return [replica for replica in list_all(tx) if tx.now - replica.seen_at <= silence]


def any_other(tx: Transaction, name: str) -> bool:
    """Whether another replica may be running. This runs every second, so it loads no row."""
    values = {"own": name, "since": tx.now - GONE_AFTER}
    return tx.connection().execute(_ANY_OTHER, values).first() is not None


def require_readable(tx: Transaction, spec: BaseModel) -> None:
    """Refuse a spec that uses a key which is newer than one of the live replicas."""
    for field in documents.new_fields(spec):
        if field.is_used:
            require_version(tx, field.version, field.name)
    for name in getattr(spec, "args", ()):
        if any(char in name for char in ":[]"):  # 0.1.0 cannot read such a name
            require_version(tx, "0.2.0", f"args.{name}")


def require_version(tx: Transaction, version: str, feature: str) -> None:
    for replica in list_alive(tx):
        if Version(replica.version) < Version(version):
            raise InvalidError(
                f"{feature}: this needs version {version} on every scheduler, and {replica.name} "
                f"has {replica.version}; upgrade or stop that scheduler first"
            )


def all_have(tx: Transaction, version: str, silence: timedelta = MAX_SILENCE) -> bool:
    """Whether every live replica runs this version or a later one."""
    return all(Version(each.version) >= Version(version) for each in list_alive(tx, silence))


def delete_dead(tx: Transaction) -> int:
    gone = delete(Replica).where(Replica.seen_at < tx.now - DELETE_AFTER)
    return tx.connection().execute(gone).rowcount
