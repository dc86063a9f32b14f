"""Adding lists, and what the scheduler keeps of each job's use of the pool."""

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from crawlplatform.protocol import AttemptClaim, Heartbeat, Usage
from crawlplatform.proxies.stats import BYTES
from crawlplatform.rules.proxy import PLACEHOLDER
from crawlplatform.rules.proxy_tier import Tier
from scheduler.config import Config
from scheduler.services import protocol, proxies
from scheduler.services.proxies import ProxyList
from scheduler.store.cluster import proxy_use, replicas
from scheduler.store.tables import Attempt, Replica
from scheduler.vault import Vault
from tests.support.store_driver import KEY, RunningAttempt

CONFIG = Config()


def add(driver, text, **options):
    counts = proxies.add(driver.db, ProxyList(text=text, **options))
    return counts.added, counts.changed, counts.unchanged, counts.removed


def stored(driver):
    return {each.host: (each.tier, each.rate) for each in proxies.pool(driver.db, CONFIG)}


def empty_the_pool(driver):
    for proxy in proxies.pool(driver.db, CONFIG):
        proxies.remove(driver.db, CONFIG, proxy.id)


def start(driver):
    """Start the next attempt as a node does. Return it, and the proxies that it is given."""
    driver.check_in()
    [assignment] = driver.assign()
    claim = AttemptClaim(node_id="n", node_key=KEY, token="t" * 16)
    reply = protocol.claim(driver.db, CONFIG, Vault("key"), assignment.attempt_id, claim)
    return RunningAttempt(driver, assignment.attempt_id, claim.token), reply.launch.rules.proxies


def beat(running, **sizes):
    stats = {BYTES[Tier(tier)]: size for tier, size in sizes.items()}
    message = Heartbeat(progress=1, rules_revision=-1, stats=stats or None)
    return protocol.heartbeat(running.driver.db, CONFIG, running.id, running.token, message)


def test_adding_a_list_again_changes_only_what_is_given(driver):
    assert add(driver, "a:1\nsocks5://b:1 rate=9/s", tier="residential", rate="2/s") == (2, 0, 0, 0)

    assert add(driver, "a:1\nsocks5://b:1\nc:1") == (1, 0, 2, 0)
    assert stored(driver) == {
        "a": ("residential", "2/s"),
        "b": ("residential", "9/s"),
        "c": ("datacenter", None),
    }
    assert add(driver, "a:1 rate=none\nsocks5://b:1 tier=datacenter\nc:1") == (0, 2, 1, 0)
    assert (stored(driver)["a"], stored(driver)["b"]) == (
        ("residential", None),
        ("datacenter", "9/s"),
    )
    assert add(driver, "a:1\nsocks5://b:1", rate="none") == (0, 1, 1, 0)


def test_replacing_without_a_tier_never_removes_another_tier_by_accident(driver):
    add(driver, "a:1 tier=residential\nb:1 tier=residential\nc:1")

    with pytest.raises(InvalidError, match="give the tier"):
        add(driver, "a:1\nd:1", replace=True)
    assert add(driver, "a:1", replace=True) == (0, 0, 1, 1)
    assert stored(driver).keys() == {"a", "c"}


@pytest.mark.parametrize("line", ["socks5://a:1", "https://a:1", "a:1 label=x"])
def test_a_proxy_that_an_older_scheduler_could_lose_is_refused_while_one_is_alive(driver, line):
    usage = Usage(cpu_ratio=0, memory=0, memory_available=0, disk=0, disk_free=0)
    old = Replica(name="old", holder="old", version="0.1.0", usage=usage, fingerprints={})
    driver.do(replicas.check_in, old)

    with pytest.raises(InvalidError, match=r"needs version 0\.2\.0"):
        add(driver, f"{line}\nb:1")
    assert add(driver, "b:1") == (1, 0, 0, 0)


def test_without_redis_no_proxy_is_removed_as_down(driver):
    add(driver, "a:1")

    with pytest.raises(ConflictError, match="not known which"):
        proxies.remove_down(driver.db, CONFIG, None)


@pytest.mark.parametrize("is_added_later", [False, True])
def test_every_attempt_of_a_job_that_has_had_a_proxy_is_kept_from_going_direct(
    driver, is_added_later
):
    driver.submit(retries=1)
    if not is_added_later:
        add(driver, "a:1")
    first, _ = start(driver)
    if is_added_later:
        add(driver, "a:1")
        beat(first)

    empty_the_pool(driver)

    assert beat(first).rules.proxies == [PLACEHOLDER]
    first.crash()
    driver.pass_time(hours=1)
    assert start(driver)[1] == [PLACEHOLDER]
    driver.submit()
    assert start(driver)[1] == []


def test_bytes_are_counted_once_and_outlast_a_crash(driver):
    big = driver.submit(retries=1)
    first = driver.start()
    for size in (100, 100, 5 * 2**30):  # one heartbeat is sent twice
        beat(first, residential=size)
    first.crash()
    driver.pass_time(hours=1)
    beat(driver.start(), residential=7, datacenter=1)
    small, _ = driver.submit(), beat(driver.start(), datacenter=20)
    driver.submit()
    beat(driver.start())

    totals = [(each.tier, each.bytes) for each in driver.do(proxy_use.by_tier)]
    assert totals == [("datacenter", 21), ("residential", 5 * 2**30 + 7)]
    assert [(job.id, *job.bytes.values()) for job in driver.do(proxy_use.top_jobs)] == [
        (big, 1, 5 * 2**30 + 7),
        (small, 20, 0),
    ]


def test_a_new_month_starts_from_zero(driver):
    for size in (100, 30):
        driver.pass_time(days=32)
        driver.do(proxy_use.count_bytes, Attempt(), {BYTES[Tier.DATACENTER]: size})

    traffic, _ = driver.do(proxy_use.by_tier)
    assert (traffic.bytes, traffic.bytes_this_month) == (130, 30)
