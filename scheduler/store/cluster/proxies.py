"""The pool of proxies. Attempts learn of a change with their next heartbeat."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from crawlplatform.errors import NotFoundError, TooLargeError
from crawlplatform.rules.proxy import MAX_PROXIES, Proxy
from scheduler.policy import documents
from scheduler.store.cluster import domains
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import ProxyRow


def pool(tx: Transaction, configured: Sequence[Proxy] = ()) -> list[Proxy]:
    """Return the stored proxies and the ``configured`` ones, sorted by id."""
    # A proxy whose tier or limit cannot be read is left out, and not used with the default one.
    stored = (each for each in tx.scalars(select(ProxyRow.proxy)) if not _has_unknown_value(each))
    by_id = {proxy.id: proxy for proxy in (*stored, *configured)}
    return [by_id[id_] for id_ in sorted(by_id)]


def add(db: Database, given: Sequence[Proxy], *, replace: bool) -> tuple[int, int]:
    """Return how many proxies were added and removed. ``replace`` affects only the given tiers."""
    with db.read() as tx:
        revision, before = domains.revision(tx), _by_id(pool(tx))
    wanted = _by_id(given)
    replaced = {proxy.tier for proxy in given} if replace else set()
    with db.write() as tx:
        domains.bump_revision(tx)
        if domains.revision(tx) != revision + 1:  # another call came in between, which is rare
            before = _by_id(pool(tx))
        removed = {id_ for id_, proxy in before.items() if proxy.tier in replaced} - wanted.keys()
        if len(before.keys() - removed | wanted.keys()) > MAX_PROXIES:
            raise TooLargeError(f"the pool would have over {MAX_PROXIES:,} proxies; remove some")
        changed = {id_: proxy for id_, proxy in wanted.items() if before.get(id_) != proxy}
        tx.connection().execute(delete(ProxyRow).where(ProxyRow.id.in_(removed | changed.keys())))
        if rows := [{"id": id_, "proxy": proxy} for id_, proxy in changed.items()]:
            tx.connection().execute(insert(ProxyRow), rows)
    return len(wanted.keys() - before.keys()), len(removed)


def remove(tx: Transaction, proxy_id: str) -> None:
    domains.bump_revision(tx)
    if not tx.connection().execute(delete(ProxyRow).where(ProxyRow.id == proxy_id)).rowcount:
        raise NotFoundError("there is no proxy with that id; `crawlctl proxies` lists them")


def _by_id(found: Sequence[Proxy]) -> dict[str, Proxy]:
    return {proxy.id: proxy for proxy in found}


def _has_unknown_value(proxy: Proxy) -> bool:
    return not Proxy.model_fields.keys().isdisjoint(documents.unknown_keys(proxy))
