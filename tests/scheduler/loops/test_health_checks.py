"""The survey's rules that take too long to see on a cluster."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.traffic import REFUSALS_IN_A_ROW
from crawlplatform.protocol import SHUTTING_DOWN
from crawlplatform.rules.domain_rules import Rule
from scheduler.config import Config
from scheduler.loops.health_checks import BLOCK_EXPIRY_SECONDS, MAX_BLOCKED_DOMAINS, HealthChecks
from scheduler.loops.leadership import Leadership
from scheduler.store.alerts import alerts
from scheduler.store.cluster import domains, lease
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.tables import LeaseRow, Node
from tests.support.store_driver import StoreDriver
from tests.support.waiting import until

pytestmark = pytest.mark.servers


@pytest.fixture
def driver(tmp_path):
    migrate(db := Database(f"sqlite:///{tmp_path}/crawl.db"))
    yield StoreDriver(db)
    db.close()


@pytest.fixture
def survey(driver, connection, monkeypatch):
    """Runs it once, and returns the subjects of the open alerts."""
    for name in ("DURATION", "MAX_RENEWAL_GAP"):  # nothing renews the lease here
        monkeypatch.setattr(lease, name, timedelta(hours=1))
    (leader := Leadership(driver.db)).run_once()
    loop = HealthChecks(leader, Config(), RedisBackend(connection))

    def run():
        loop.run_once()
        return {each.subject for each in driver.do(alerts.list_newest, limit=100, is_open=True)}

    return run


def refuse(connection, domain):
    ledger = RedisBackend(connection)

    def again():
        ledger.limiter.block(domain, 200, 1e-6, "a CAPTCHA")
        return ledger.traffic.of([domain])[0].blocked_because

    until(again, f"{REFUSALS_IN_A_ROW} refusals")


def ago(**delta):
    return datetime.now(UTC) - timedelta(**delta)


def test_only_so_many_blocked_domains_are_reported_unless_they_have_a_rule(
    driver, connection, survey
):
    driver.do(domains.save, "ruled.com", Rule(concurrency=1))
    for name in ("ruled.com", *(f"{number}.com" for number in range(MAX_BLOCKED_DOMAINS + 5))):
        refuse(connection, name)
    first = survey()
    refuse(connection, "later.com")

    assert (len(first), "ruled.com" in first) == (MAX_BLOCKED_DOMAINS + 1, True)
    assert survey() == first


def test_a_blocked_domain_that_is_no_longer_crawled_lapses_without_a_recovery(
    driver, connection, survey
):
    for name in ("left.com", "daily.com"):
        refuse(connection, name)
    assert survey() == {"left.com", "daily.com"}

    for name, seconds in {"left.com": BLOCK_EXPIRY_SECONDS + 60, "daily.com": 24 * 3600}.items():
        connection.redis.hincrbyfloat(f"{PREFIX}:domain:{name}:counts", "counted_until", -seconds)

    assert survey() == survey() == {"daily.com"}
    assert [each.recovery for each in driver.do(alerts.list_newest, limit=9, is_open=False)] == [""]


def test_a_node_is_lost_only_for_silence_that_a_leader_heard_and_nobody_planned(driver, survey):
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
        return survey()

    assert after_leading_for(seconds=0) == set()
    assert after_leading_for(minutes=10) == {"crashed", "forgotten"}
