"""The pool of proxies. Attempts learn of a change with their next heartbeat."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.rules.proxy import MAX_PROXIES, Proxy
from crawlplatform.rules.proxy_tier import Tier
from scheduler.policy import documents
from scheduler.store.cluster import domains, replicas
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import ProxyRow


def pool(tx: Transaction, configured: Sequence[Proxy] = ()) -> list[Proxy]:
    """Return the stored proxies and the ``configured`` ones, sorted by id."""
    # A proxy whose tier or limit cannot be read is left out, and not used with the default one.
    stored = (each for each in tx.scalars(select(ProxyRow.proxy)) if not _has_unknown_value(each))
    by_id = {proxy.id: proxy for proxy in (*stored, *configured)}
    return [by_id[id_] for id_ in sorted(by_id)]


def add(db: Database, given: Sequence[Proxy], *, replace: bool) -> tuple[int, int, int]:
    """Return how many proxies were added, changed and removed.

    A stored proxy keeps the options that are not given. ``replace`` affects only the list's tiers.
    """
    with db.read() as tx:
        _require_readable(tx, given)
        revision, before = domains.revision(tx), _by_id(pool(tx))
    with db.write() as tx:
        domains.bump_revision(tx)
        if domains.revision(tx) != revision + 1:  # another call came in between, which is rare
            before = _by_id(pool(tx))
        wanted = {proxy.id: _merge(before.get(proxy.id), proxy) for proxy in given}
        replaced = _tiers_to_replace(given, wanted) if replace else set()
        removed = {id_ for id_, proxy in before.items() if proxy.tier in replaced} - wanted.keys()
        if len(before.keys() - removed | wanted.keys()) > MAX_PROXIES:
            raise TooLargeError(f"the pool would have over {MAX_PROXIES:,} proxies; remove some")
        written = {id_: proxy for id_, proxy in wanted.items() if before.get(id_) != proxy}
        tx.connection().execute(delete(ProxyRow).where(ProxyRow.id.in_(removed | written.keys())))
        if rows := [{"id": id_, "proxy": proxy} for id_, proxy in written.items()]:
            tx.connection().execute(insert(ProxyRow), rows)
    return len(written.keys() - before.keys()), len(written.keys() & before.keys()), len(removed)


def remove(tx: Transaction, *ids: str) -> int:
    """Return how many of these proxies there were."""
    domains.bump_revision(tx)
    return tx.connection().execute(delete(ProxyRow).where(ProxyRow.id.in_(ids))).rowcount


def _require_readable(tx: Transaction, given: Sequence[Proxy]) -> None:
    for example in {(proxy.scheme, bool(proxy.label)): proxy for proxy in given}.values():
        replicas.require_readable(tx, example)


def _merge(stored: Proxy | None, given: Proxy) -> Proxy:
    if stored is None:
        return given
    changes = {name: value for name, value in given if name in given.model_fields_set}
    is_same = all(getattr(stored, name) == value for name, value in changes.items())
    return stored if is_same else stored.model_copy(update=changes)


def _tiers_to_replace(given: Sequence[Proxy], wanted: dict[str, Proxy]) -> set[Tier]:
    """New lines of a residential list would default to datacenter, and wipe out that tier."""
    if len({wanted[each.id].tier for each in given if "tier" not in each.model_fields_set}) > 1:
        raise InvalidError(
            "tier: some of these proxies are residential, and the others are new or datacenter; "
            "give the tier that the list is to replace"
        )
    return {proxy.tier for proxy in wanted.values()}


def _by_id(found: Sequence[Proxy]) -> dict[str, Proxy]:
    return {proxy.id: proxy for proxy in found}


def _has_unknown_value(proxy: Proxy) -> bool:
    return not Proxy.model_fields.keys().isdisjoint(documents.unknown_keys(proxy))
