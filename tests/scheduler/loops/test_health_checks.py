"""The health checks whose delays are too long to test on a cluster."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.traffic import REFUSALS_IN_A_ROW
from crawlplatform.protocol import SHUTTING_DOWN, Usage
from crawlplatform.rules.domain_rules import Rule
from scheduler.config import Config
from scheduler.loops.health_checks import BLOCK_EXPIRY_SECONDS, MAX_BLOCKED_DOMAINS, HealthChecks
from scheduler.loops.leadership import Leadership
from scheduler.policy.alerts import AlertKind
from scheduler.policy.disks import NODE_DISK_FULL
from scheduler.services.self_checks import SelfChecks
from scheduler.store.alerts import alerts
from scheduler.store.cluster import domains, lease, replicas
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.tables import LeaseRow, Node, Replica
from tests.support.store_driver import StoreDriver
from tests.support.waiting import until

pytestmark = pytest.mark.servers


@pytest.fixture
def driver(tmp_path):
    migrate(db := Database(f"sqlite:///{tmp_path}/crawl.db"))
    yield StoreDriver(db)
    db.close()


@pytest.fixture
def run_checks(driver, connection, monkeypatch):
    """Returns a function that runs the checks once, and returns the open alerts' subjects."""
    for name in ("DURATION", "MAX_RENEWAL_GAP"):  # nothing renews the lease here
        monkeypatch.setattr(lease, name, timedelta(hours=1))
    (leader := Leadership(driver.db)).run_once()
    loop = HealthChecks(leader, SelfChecks(driver.db, None), Config(), RedisBackend(connection))

    def run():
        loop.run_once()
        return {each.subject for each in driver.do(alerts.list_newest, limit=100, is_open=True)}

    return run


def refuse(connection, domain):
    redis = RedisBackend(connection)

    def again():
        redis.limiter.block(domain, 200, 1e-6, "a CAPTCHA")
        return redis.traffic.of([domain])[0].blocked_because

    until(again, f"{REFUSALS_IN_A_ROW} refusals")


def ago(**delta):
    return datetime.now(UTC) - timedelta(**delta)


def test_blocked_domain_alerts_are_capped_except_for_domains_with_a_rule(
    driver, connection, run_checks
):
    driver.do(domains.save, "ruled.com", Rule(concurrency=1))
    for name in ("ruled.com", *(f"{number}.com" for number in range(MAX_BLOCKED_DOMAINS + 5))):
        refuse(connection, name)
    first = run_checks()
    refuse(connection, "later.com")

    assert (len(first), "ruled.com" in first) == (MAX_BLOCKED_DOMAINS + 1, True)
    assert run_checks() == first


def test_the_alert_of_a_domain_that_is_no_longer_crawled_closes_silently(
    driver, connection, run_checks
):
    for name in ("left.com", "daily.com"):
        refuse(connection, name)
    assert run_checks() == {"left.com", "daily.com"}

    for name, seconds in {"left.com": BLOCK_EXPIRY_SECONDS + 60, "daily.com": 24 * 3600}.items():
        connection.redis.hincrbyfloat(f"{PREFIX}:domain:{name}:counts", "counted_until", -seconds)

    assert run_checks() == run_checks() == {"daily.com"}
    assert [each.recovery for each in driver.do(alerts.list_newest, limit=9, is_open=False)] == [""]


def test_a_node_is_not_lost_during_a_scheduler_outage_or_a_planned_stop(driver, run_checks):
    fleet = {
        "crashed": {"seen_at": ago(minutes=1)},
        "rebooting": {"seen_at": ago(minutes=1), "problem": SHUTTING_DOWN},
        "forgotten": {"seen_at": ago(minutes=6), "problem": SHUTTING_DOWN},
        "drained": {"seen_at": ago(minutes=6), "draining": True},
    }
    for name, values in fleet.items():
        driver.check_in(name)
        with driver.write() as tx:
            tx.execute(update(Node).filter_by(id=name).values(values))

    def after_leading_for(**delta):
        with driver.write() as tx:
            tx.execute(update(LeaseRow).values(uninterrupted_since=ago(**delta)))
        return run_checks()

    assert after_leading_for(seconds=0) == set()
    assert after_leading_for(minutes=10) == {"crashed", "forgotten"}


@pytest.mark.parametrize(("version", "kind"), [("0.1.0", "low_disk"), ("0.2.0", "disk_full")])
def test_a_full_disk_alert_has_a_kind_that_every_live_scheduler_can_read(
    driver, run_checks, version, kind
):
    usage = Usage(cpu_ratio=0, memory=1, memory_available=1, disk=2**40, disk_free=2**39)
    replica = Replica(name="other", holder="", version=version, usage=usage, fingerprints={})
    driver.do(replicas.check_in, replica)
    driver.check_in()

    def alert_with(free):
        values = {"problem": NODE_DISK_FULL, "usage": usage.model_copy(update={"disk_free": free})}
        driver.do(lambda tx: tx.execute(update(Node).values(values)))
        driver.do(lambda tx: tx.execute(update(Replica).values(seen_at=ago(hours=-1))))
        assert "Node n" in run_checks()
        [alert] = driver.do(alerts.list_open, [AlertKind(kind)])
        return alert.count, alert.cause.partition(" is free")[0]

    assert alert_with(2**33) == (1, "8GB of 1TB")
    assert alert_with(2**32) == (1, "4GB of 1TB")
