"""The checks behind /health and `crawlctl doctor`, and the figures that watchdogs poll."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import urlsplit

import urllib3
from urllib3.exceptions import HTTPError

from crawlplatform import __version__
from crawlplatform.client import CONNECT_SECONDS, root_cause
from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import Connection
from crawlplatform.errors import UnavailableError
from scheduler.config import Config
from scheduler.policy.alerts import AlertKind
from scheduler.policy.diagnosis import Check, ClusterLiveness, NodeLiveness, error, ok, warning
from scheduler.policy.disks import FullDisk
from scheduler.policy.units import show_count, show_size
from scheduler.services import capacity, obstacles
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import lease, nodes, replicas
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import stats
from scheduler.store.releases import releases
from scheduler.store.schedules import rewinding
from scheduler.store.tables import Node

RESCUE_MARGIN = timedelta(minutes=1)
LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_ALERTS = 10


def check_database(db: Database, own: SelfChecks) -> dict[str, bool]:
    """Check the database, and what its heartbeats show. A full disk makes those meaningless."""
    try:
        with db.read() as tx:
            leader, alive = lease.current(tx), nodes.list_alive(tx)
            stopped, needs_none = _stopped_loops(tx, own), capacity.may_have_no_node(tx)
    except UnavailableError:
        return {"database": False}
    if own.database_disk.is_full:
        return {"database": True}
    return {
        "database": True,
        "leader": leader is not None,
        "loops": not stopped,
        "nodes": bool(alive) or needs_none,
        "node_disks": not (alive and all(map(nodes.full_disk, alive))),
    }


def database_answers(db: Database) -> bool:
    try:
        with db.read() as tx:
            lease.current(tx)
    except UnavailableError:
        return False
    return True


def check_disks(own: SelfChecks) -> dict[str, bool]:
    checks = {"database_disk": not own.database_disk.is_full}
    if own.archive:
        checks["archive_disk"] = own.full_archive() is None
        if checks["archive_disk"]:
            checks["archive"] = own.archive.error is None
    return checks


def redis_answers(backend: RedisBackend) -> bool:
    try:
        backend.ping()
    except UnavailableError:
        return False
    return True


def watchdog_report(db: Database, own: SelfChecks, config: Config) -> ClusterLiveness:
    with db.read() as tx:
        return ClusterLiveness(
            now=tx.now,
            nodes={
                node.id: NodeLiveness(alive=nodes.is_alive(tx, node), draining=node.draining)
                for node in nodes.list_all(tx)
            },
            cron_lag_seconds=stats.cron_lag(tx).total_seconds(),
            unrescued_attempts=stats.silent_attempts(tx, config.lost_after + RESCUE_MARGIN),
            stopped_loops=_stopped_loops(tx, own),
        )


def diagnose(
    db: Database, own: SelfChecks, config: Config, redis: Connection | None
) -> list[Check]:
    with db.read() as tx:
        checks = [
            ok("database", f"The database is {tx.dialect}, and holds {show_size(tx.size())}.")
        ]
        if full := own.full_database():
            # No heartbeat can be stored, so every scheduler and node would look dead.
            checks.append(_full_disk("database", full))
        else:
            checks += [*_schedulers(tx), *_loops(tx, own), *_nodes(tx, own)]
            checks += obstacles.find(tx)
        checks += [*_windows_run_ahead(tx), *_projects(tx), *_alerts(tx, config)]
        checks += _open_alerts(tx, config, database_is_full=full is not None)
        alive = nodes.list_alive(tx)
    return [*checks, *_reachability(alive), *_redis(redis), *_archive(own)]


def unalerted_problems(tx: Transaction, own: SelfChecks) -> list[Check]:
    """Return the doctor's findings that hold up jobs, and for which no alert opens."""
    if full := own.full_database():
        return [_full_disk("database", full)]
    return [
        *_loops(tx, own),
        *_unusable_archive(own),
        *obstacles.find(tx),
        *_windows_run_ahead(tx),
    ]


def _stopped_loops(tx: Transaction, own: SelfChecks) -> list[str]:
    """This replica's stopped loops, and those that any live replica has reported."""
    reported = (name for each in replicas.list_alive(tx) for name in each.stopped_loops or ())
    return sorted({*own.loops.stopped(), *reported})


def _full_disk(check: str, full: FullDisk) -> Check:
    return error(check, f"{full.title}. {full.details}", full.fix)


def _loops(tx: Transaction, own: SelfChecks) -> Iterator[Check]:
    if stopped := _stopped_loops(tx, own):
        where = [each.name for each in replicas.list_alive(tx) if each.stopped_loops]
        finding = (
            f"Loops have stopped on {', '.join(where) or 'a scheduler'}: {', '.join(stopped)}."
        )
        yield error("schedulers", finding, "Read that scheduler's log, and restart it.")


def _windows_run_ahead(tx: Transaction) -> Iterator[Check]:
    for name, count, last in rewinding.list_run_ahead(tx, MAX_ALERTS):
        finding = (
            f"The database's clock has been set back, and {name} will not repeat "
            f"{show_count(count, 'window')} that it has run, up to {last:%Y-%m-%d %H:%M:%S} UTC."
        )
        fix = f"Check that clock. `crawlctl schedules run {name}` crawls meanwhile."
        yield warning("clock", finding, fix)


def _schedulers(tx: Transaction) -> Iterator[Check]:
    alive, backend = replicas.list_alive(tx), tx.dialect
    if lease.current(tx):
        yield ok("schedulers", f"{len(alive)} alive, with one leader.")
    else:
        yield error("schedulers", "No scheduler leads.", "If this lasts 10 s, read their logs.")
    if len(alive) > 1 and backend == "sqlite":
        finding = "Several schedulers share SQLite, where one that freezes blocks the others."
        yield warning("database", finding, "Move to PostgreSQL with `crawlctl db copy`.")
    if len(versions := {each.version for each in alive}) > 1:
        finding = f"The schedulers run versions {', '.join(sorted(versions))}."
        yield warning("schedulers", finding, "Finish the upgrade.")
    for name in alive[0].fingerprints if alive else ():
        own = alive[0].fingerprints[name]
        if different := [each.name for each in alive if each.fingerprints.get(name, own) != own]:
            finding = f"{alive[0].name} and {different[0]} differ in {name}."
            yield error("schedulers", finding, "Give them all the same value, and restart them.")


def _nodes(tx: Transaction, own: SelfChecks) -> Iterator[Check]:
    alive = nodes.list_alive(tx)
    if available := [node for node in alive if not nodes.unavailable_reason(tx, node)]:
        slots = sum(node.slots for node in available)
        yield ok("nodes", f"{len(available)} can take jobs, with {slots} slots.")
    elif capacity.may_have_no_node(tx):
        yield ok("nodes", "No node takes jobs now, and a scaler starts them on demand.")
    elif alive:
        yield error("nodes", "No node takes jobs.", "The findings below say why.")
    else:
        yield error("nodes", "No node takes jobs.", "`crawlctl nodes add` prints how to start one.")
    for node in (each for each in nodes.list_all(tx) if not nodes.is_departing(tx, each)):
        if node in alive:
            yield from _node(tx, node, archive_is_full=own.full_archive() is not None)
        elif not node.draining:
            fix = f"Start it, or take it off the list with `crawlctl nodes rm {node.name}`."
            yield error("nodes", f"{node.name} is dead.", fix)


def _node(tx: Transaction, node: Node, *, archive_is_full: bool) -> Iterator[Check]:
    if node.draining:
        fix = f"Run `crawlctl nodes resume {node.name}`."
        yield warning("nodes", f"{node.name} is draining.", fix)
    elif full := nodes.full_disk(node):
        yield error("nodes", f"{node.name} {node.problem}. {full.effect}", full.fix)
    elif reason := nodes.unavailable_reason(tx, node):
        yield error("nodes", f"{node.name} {reason}.", "Check that machine, and read its log.")
    if node.archive_problem and not archive_is_full:
        finding = f"{node.name} cannot use the archive."
        yield warning("archive", finding, f"On that machine, {node.archive_problem}.")
    for why in node.missing_libraries.values():
        fix = "Check that pip works on that machine."
        yield warning("nodes", f"{node.name} lacks a release's libraries, and {why}.", fix)
    if node.version != __version__:
        finding = f"{node.name} runs {node.version}, and this scheduler {__version__}."
        yield warning("nodes", finding, "Finish the upgrade.")


def _reachability(alive: Sequence[Node]) -> Iterator[Check]:
    """Check that this scheduler can reach each node. One that reports in may be firewalled."""

    def problem(node: Node) -> str:
        try:
            urllib3.request("HEAD", node.url, retries=False, timeout=CONNECT_SECONDS)
        except HTTPError as failure:
            return root_cause(failure)
        return ""

    with ThreadPoolExecutor(50) as threads:
        for node, cause in zip(alive, threads.map(problem, alive), strict=True):
            if cause:
                finding = f"This scheduler cannot reach {node.name} at {node.url} ({cause})."
                yield error("nodes", finding, "Open that port, or set its --host and --public-url.")


def _projects(tx: Transaction) -> Iterator[Check]:
    if active := releases.list_active(tx):
        yield ok("projects", f"{len(active)} deployed.")
    else:
        yield warning("projects", "No project is deployed.", "Run `crawlctl deploy`.")


def _alerts(tx: Transaction, config: Config) -> Iterator[Check]:
    if not config.alert_urls:
        finding = "No channel is set, so alerts go nowhere."
        yield warning("alerts", finding, "Set CRAWL_ALERT_URLS on the schedulers.")
    elif count := outbox.count_undelivered(tx):
        yield error("alerts", f"{count:,} could not be sent.", "`crawlctl alerts test` says why.")
    else:
        yield ok("alerts", f"Alerts go to {', '.join(each.name for each in config.alert_urls)}.")
    if config.alert_urls and urlsplit(config.url or "").hostname in LOOPBACK:
        fix = "Start the schedulers' CRAWL_URL with an address that a phone can reach."
        yield warning("alerts", f"The links in alerts lead to {config.url}.", fix)


def _open_alerts(tx: Transaction, config: Config, *, database_is_full: bool) -> Iterator[Check]:
    """Full disks have checks of their own. A full database cannot update any disk's figures."""
    left_out = [AlertKind.DISK_FULL, *([AlertKind.LOW_DISK] if database_is_full else [])]
    for alert in alerts.list_newest(tx, is_open=True, limit=MAX_ALERTS):
        if alert.kind not in left_out:
            fix = f"See {config.url}{alert.page}"
            yield warning("alerts", f"{alert.title}. {alert.cause}", fix)


def _redis(redis: Connection | None) -> Iterator[Check]:
    if redis is None:
        finding = "There is no Redis, so each job has a domain's whole limit, and none can resume."
        yield warning("redis", finding, "Install redis-server, or set CRAWL_REDIS_URL.")
        return
    try:
        RedisBackend(redis).ping()
        info = redis.info()
    except UnavailableError as failure:
        fix = "Start it or make room in it, and check CRAWL_REDIS_URL."
        yield error("redis", str(failure), fix)
        return
    if "used_memory" not in info:
        finding = "Redis answers, but not to INFO, so its memory and persistence cannot be checked."
        yield warning("redis", finding, "Confirm maxmemory-policy noeviction and appendonly yes.")
        return
    used, max_memory = info["used_memory"], info.get("maxmemory", 0)
    yield ok("redis", f"Redis answers, and uses {show_size(used)}.")
    if max_memory and info.get("maxmemory_policy") != "noeviction":
        finding = "Redis evicts keys when it is full, and so would drop queued requests."
        yield error("redis", finding, "Set maxmemory-policy noeviction.")
    if max_memory and used > 0.9 * max_memory:
        finding = f"Redis is near its memory limit of {show_size(max_memory)}."
        yield warning("redis", finding, "Raise maxmemory.")
    if not info.get("aof_enabled"):
        finding = "Redis keeps no append-only file, so crawls start over when it restarts."
        yield warning("redis", finding, "Set appendonly yes.")


def _archive(own: SelfChecks) -> Iterator[Check]:
    if full := own.full_archive():
        yield _full_disk("archive", full)
    elif own.archive is None:
        finding = "There is no archive, so no job can be replayed."
        yield warning("archive", finding, "Set CRAWL_ARCHIVE_URL on the schedulers.")
    yield from _unusable_archive(own)


def _unusable_archive(own: SelfChecks) -> Iterator[Check]:
    if own.archive and own.archive.error and not own.full_archive():
        fix = "Check its server or its mount, and CRAWL_ARCHIVE_URL."
        yield error("archive", f"On the scheduler, {own.archive.error}.", fix)
