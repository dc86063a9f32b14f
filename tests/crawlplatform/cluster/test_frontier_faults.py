"""A frontier whose keys Redis evicts, or whose clock steps."""

import pytest

from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.frontier import START, Frontier, FrontierEntry, FrontierExchange

pytestmark = pytest.mark.servers

KEY = f"{PREFIX}:job:job:1:"
HOUR = 3600


@pytest.fixture
def frontier(connection):
    frontier = Frontier(connection, "job", 1)
    frontier.create()
    return frontier


def entry(id_, domain="a.com", priority=0):
    return FrontierEntry(id_, domain, priority, "{}")


def take(frontier, **message):
    reply = frontier.exchange(FrontierExchange(**{"want": 100, "per_domain": 100} | message))
    return {lease.id: lease.crashes for lease in reply.leases}


def step_clock(redis, seconds):
    """Move the stored times the other way, since Redis does not run under libfaketime."""
    redis.hincrbyfloat(f"{KEY}meta", "clock", -seconds)
    for name in ("leases", "ready"):
        for member in redis.zrange(KEY + name, 0, -1):
            redis.zincrby(KEY + name, -seconds, member)


def expire_leases(redis):
    redis.zunionstore(f"{KEY}leases", {f"{KEY}leases": 0})


def fill_every_key(frontier, redis):
    """Leave requests that are queued, given back, suspect, and leased by a worker that died."""
    take(frontier)
    take(frontier, add=[entry("suspect")], done=[START])
    expire_leases(redis)
    take(frontier, add=[entry("returned"), entry("leased")])
    frontier.exchange(FrontierExchange(give_back=["returned", "leased"]))
    take(frontier, want=1, per_domain=1, has_suspect=True, add=[entry("first", priority=9)])
    redis.hset(f"{KEY}tries", "suspect", 2)
    queued = [entry("queued"), entry("low", priority=-1), entry("other", "b.com")]
    frontier.exchange(FrontierExchange(add=queued, give_back=["suspect"]))
    return {"suspect", "returned", "leased", "first", "queued", "low", "other"}


def drain(frontier, redis):
    """Return the ids that get done, or None if the frontier says that it is lost."""
    done, leased = [], []
    for _ in range(20):
        expire_leases(redis)
        message = FrontierExchange(done=leased, want=9, per_domain=9, idle=True)
        if (reply := frontier.exchange(message)) is None:
            return None
        if not reply.remaining:
            return sorted(done)
        done += (leased := [lease.id for lease in reply.leases])
    raise AssertionError(f"it is stuck with {reply.remaining} requests left")


REBUILT = ["leases", "suspects", "tries"]
NEEDED = ["entries", "meta", "ready", "seen", "queue:a.com", "queue:a.com -1", "queue:a.com 0"]
NEEDED += ["queue:b.com", "queue:b.com 0"]


@pytest.mark.parametrize("is_written_again", [False, True])
@pytest.mark.parametrize("name", REBUILT + NEEDED)
def test_without_any_one_key_all_is_done_once_or_the_frontier_is_lost(
    frontier, connection, name, is_written_again
):
    redis = connection.redis
    ids = fill_every_key(frontier, redis)
    assert {key.decode() for key in redis.keys("*")} == {KEY + each for each in REBUILT + NEEDED}

    redis.delete(KEY + name)
    if is_written_again:
        ids |= {"new"}
        frontier.exchange(FrontierExchange(add=[entry("new"), entry("queued")]))

    assert drain(frontier, redis) == (sorted(ids) if name in REBUILT else None)
    assert frontier.exists() == (name in REBUILT)


@pytest.mark.parametrize("name", ["entries", "ready", "queue:", "queue: 0"])
def test_a_key_that_is_lost_before_any_worker_has_called_is_noticed(frontier, connection, name):
    connection.redis.delete(KEY + name)

    assert drain(frontier, connection.redis) is None


def test_a_repair_is_reported(frontier, connection):
    take(frontier)
    connection.redis.delete(f"{KEY}leases")

    assert [frontier.exchange(FrontierExchange()).was_repaired for _ in "12"] == [True, False]


def test_the_remains_of_a_lost_frontier_are_freed_without_their_index(frontier, connection):
    fill_every_key(frontier, connection.redis)
    Frontier(connection, "job", 10).create()
    connection.redis.delete(f"{KEY}ready")

    frontier.free_remains()

    assert {key.split(b":")[4] for key in connection.redis.keys("*")} == {b"10"}


def test_a_step_forward_takes_no_lease_from_a_live_worker(frontier, connection):
    take(frontier)
    take(frontier, add=[entry("a")], done=[START])

    step_clock(connection.redis, HOUR)

    assert take(frontier) == {}


def test_a_step_back_delays_neither_the_queue_nor_a_dead_workers_leases(frontier, connection):
    take(frontier)
    take(frontier, add=[entry("dead"), entry("queued")], done=[START], want=1)

    step_clock(connection.redis, -HOUR)

    assert take(frontier) == {"queued": 0}
    assert connection.redis.zscore(f"{KEY}leases", "dead") < connection.redis.time()[0] + HOUR / 2
