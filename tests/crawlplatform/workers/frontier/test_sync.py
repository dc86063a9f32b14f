from types import SimpleNamespace

import pytest

from crawlplatform.cluster.frontier import START, Frontier, FrontierEntry, FrontierExchange
from crawlplatform.errors import ConflictError
from crawlplatform.meta import BUDGET_STAT
from crawlplatform.workers.frontier.sync import MIN_EARLY_CHILDREN, FrontierSync
from crawlplatform.workers.leased_request import LeasedRequest
from tests.support.runtime import make_context, run

pytestmark = pytest.mark.servers


@pytest.fixture
def frontier(connection):
    frontier = Frontier(connection, "job", 1)
    frontier.create()
    frontier.exchange(FrontierExchange(add=[entry("parent")], done=[START]))
    return frontier


def entry(id_):
    return FrontierEntry(id_, "a.com", 0, "{}")


async def worker_holding_the_parent(frontier, redis, send_units):
    scheduler = SimpleNamespace(send_units=send_units)
    sync = FrontierSync(scheduler, frontier, make_context(redis_url=redis.url), per_domain=4)
    [lease] = (await sync.exchange(taking=True)).leases
    sync.held[lease.id] = LeasedRequest(
        lease, unit="unit", url="https://a.com", items=[b"{}\n"], children=[entry("child")]
    )
    return sync


def queued(frontier):
    reply = frontier.exchange(FrontierExchange(want=9, per_domain=9))
    return reply.remaining, [lease.id for lease in reply.leases]


def test_a_finished_request_has_its_items_stored_and_is_replaced_by_its_children(frontier, redis):
    stored = []

    async def play():
        sync = await worker_holding_the_parent(frontier, redis, stored.extend)
        sync.held["parent"].finished = True
        await sync.close()

    run(play())

    assert ([unit.items for unit in stored], queued(frontier)) == ([["{}"]], (1, ["child"]))


def test_a_request_whose_items_were_not_stored_is_given_back_without_its_children(frontier, redis):
    def refuse(units):
        raise ConflictError("replaced")

    async def play():
        sync = await worker_holding_the_parent(frontier, redis, refuse)
        sync.held["parent"].finished = True
        await sync.close()

    run(play())

    assert queued(frontier) == (1, ["parent"])


def test_an_unfinished_request_is_given_back_without_its_output(frontier, redis):
    stored = []

    async def play():
        await (await worker_holding_the_parent(frontier, redis, stored.extend)).close()

    run(play())

    assert (stored, queued(frontier)) == ([], (1, ["parent"]))


def test_the_budget_at_which_a_spider_stopped_outlives_its_worker(frontier, redis):
    async def play():
        context = make_context(redis_url=redis.url)
        context.crawler.stats.set_value(BUDGET_STAT, "depth = 25")
        await FrontierSync(None, frontier, context, per_domain=4).close()

    run(play())

    assert frontier.exchange(FrontierExchange()).budget == "depth = 25"


@pytest.mark.parametrize("is_batch_lost", [False, True])
def test_many_children_are_queued_before_their_parent_is_done(
    frontier, connection, redis, is_batch_lost
):
    stored, client = [], connection.redis

    async def play():
        sync = await worker_holding_the_parent(frontier, redis, stored.extend)
        before = {key: client.dump(key) for key in client.keys("*")}
        sync.held["parent"].children = [entry(str(n)) for n in range(MIN_EARLY_CHILDREN)]
        reply = await sync.exchange(taking=False)
        assert (reply.remaining, stored) == (MIN_EARLY_CHILDREN + 1, [])
        if is_batch_lost:
            client.flushall()
            for key, value in before.items():
                client.restore(key, 0, value)
        sync.held["parent"].finished = True
        await sync.close()

    run(play())

    remaining, ids = queued(frontier)
    assert (remaining, ids[0]) == ((1, "parent") if is_batch_lost else (MIN_EARLY_CHILDREN, "0"))
