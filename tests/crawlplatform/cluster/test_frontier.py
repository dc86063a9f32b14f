import random

import pytest

from crawlplatform.cluster import frontier as module
from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.frontier import START, Frontier, FrontierEntry, FrontierExchange

pytestmark = pytest.mark.servers


@pytest.fixture
def frontier(connection):
    """A new frontier, whose start() entry is already leased."""
    frontier = Frontier(connection, "job", 1)
    frontier.create()
    assert take(frontier) == [START]
    return frontier


def entry(id_, domain="a.com", priority=0, *budget):
    return FrontierEntry(id_, domain, priority, '{"a b": 1}', *budget)


def take(frontier, **message):
    reply = frontier.exchange(FrontierExchange(**{"want": 100, "per_domain": 100} | message))
    return [lease.id for lease in reply.leases]


def test_requests_come_out_once_by_priority_and_then_by_age(frontier):
    added = [
        entry("b"),
        entry("a"),
        entry("urgent", priority=5),
        entry("b"),
        entry("low", priority=-1),
    ]

    assert take(frontier, add=added) == ["urgent", "b", "a", "low"]
    assert take(frontier, add=added) == []


def test_the_frontier_is_empty_only_when_nothing_is_leased(frontier):
    take(frontier, add=[entry("a")], done=[START])

    assert frontier.exchange(FrontierExchange()).remaining == 1
    assert frontier.exchange(FrontierExchange(done=["a"])).remaining == 0


def test_a_full_or_paused_domain_is_skipped(frontier, connection):
    connection.redis.hset(f"{PREFIX}:domain:paused.com:account", "paused_until", 2**40)
    added = [
        entry(f"{domain}{n}", f"{domain}.com") for domain in ("full", "paused", "ok") for n in "123"
    ]

    assert take(frontier, add=added, per_domain=2, held={"full.com": 2}) == ["ok1", "ok2"]


def test_a_budget_counts_new_requests_and_reports_when_it_drops_one(frontier):
    def add(*ids):
        return frontier.exchange(
            FrontierExchange(add=[entry(id_, "a.com", 0, "pages", 2) for id_ in ids])
        )

    assert add("a", "b", "a").budget == ""
    assert (add("c").budget, take(frontier)) == ("pages = 2", ["a", "b"])


def test_expired_leases_count_as_crashes_and_returned_ones_do_not(frontier, monkeypatch):
    monkeypatch.setattr(module, "LEASE_SECONDS", -1)
    take(frontier, add=[entry(id_) for id_ in "abc"], done=[START])
    monkeypatch.setattr(module, "LEASE_SECONDS", 600)
    frontier.exchange(FrontierExchange(renew=["b"], give_back=["c"]))

    reply = frontier.exchange(FrontierExchange(want=9, per_domain=9))

    assert [(lease.id, lease.crashes) for lease in reply.leases] == [("c", 0), ("a", 1)]


def test_after_two_crashes_requests_are_leased_singly_and_first(frontier, monkeypatch):
    monkeypatch.setattr(module, "LEASE_SECONDS", -1)
    assert take(frontier, add=[entry("a"), entry("b")], done=[START]) == take(frontier)
    monkeypatch.setattr(module, "LEASE_SECONDS", 600)

    assert take(frontier, add=[entry("c")]) == []
    assert take(frontier, idle=True) == ["a"]
    assert take(frontier, idle=True, has_suspect=True) == ["c"]
    assert take(frontier, idle=True) == ["b"]


def test_start_runs_again_if_redis_has_lost_a_part_of_it(frontier):
    frontier.exchange(FrontierExchange(batches={START: ("run", 1)}))

    assert take(frontier, batches={START: ("run", 3)}, done=[START]) == [START]
    again = FrontierExchange(batches={START: ("again", 1)}, done=[START])
    assert frontier.exchange(again).remaining == 0


def test_a_freed_frontier_has_no_keys_and_ignores_writes(frontier, redis):
    frontier.exchange(FrontierExchange(add=[entry("a"), entry("b", "b.com")]))

    frontier.free()

    assert frontier.exchange(FrontierExchange(add=[entry("c")])) is None
    assert redis.keys("*") == []


@pytest.mark.parametrize("seed", range(5))
def test_every_page_gets_done_whichever_workers_die(frontier, monkeypatch, seed):
    rng, done = random.Random(seed), set()
    monkeypatch.setattr(module, "LEASE_SECONDS", -1)

    def links(number):
        return [
            entry(str(n), f"{n % 3}.com") for n in (2 * number + 1, 2 * number + 2, 0) if n < 60
        ]

    reply = frontier.exchange(FrontierExchange(add=[entry("0")], done=[START]))
    while reply.remaining:
        leased = take(frontier, want=rng.randint(1, 5), idle=rng.random() < 0.5)
        finished = [id_ for id_ in leased if rng.random() < 0.7]
        done.update(map(int, finished))
        children = [child for id_ in finished for child in links(int(id_))]
        for _ in range(rng.randint(1, 2)):  # a reply may be lost
            reply = frontier.exchange(FrontierExchange(add=children, done=finished))

    assert done == set(range(60))


def test_a_worker_is_told_when_redis_has_lost_one_of_its_exchanges(frontier):
    def lost_data(*turn):
        return frontier.exchange(FrontierExchange(turn=turn)).lost_data

    assert [lost_data("w", 1), lost_data("w", 2), lost_data("w", 2)] == [False] * 3
    assert [lost_data("w", 4), lost_data("w", 4), lost_data("anew", 1)] == [True, True, False]


def test_a_request_that_is_done_after_it_was_given_back_is_not_done_again(frontier):
    reply = frontier.exchange(
        FrontierExchange(add=[entry("a")], done=[START], want=1, per_domain=1)
    )
    frontier.exchange(FrontierExchange(give_back=["a"]))

    assert reply.leases[0].payload == entry("a").payload
    assert frontier.exchange(FrontierExchange(done=["a"])).remaining == 0
    assert take(frontier) == []
