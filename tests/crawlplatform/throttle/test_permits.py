import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.squeues import FifoMemoryQueue

from crawlplatform.domain_queue import DomainQueue
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.meta import DIRECT, TASK
from crawlplatform.task import Task
from crawlplatform.throttle import waiting
from tests.support.runtime import make_context, run, settle, start_closing


@pytest.fixture(params=["local", pytest.param("redis", marks=pytest.mark.servers)])
def redis_url(request):
    if request.param == "local":
        return None
    (redis := request.getfixturevalue("redis")).wipe()
    return redis.url


def acquire(context, request, max_batch=1):
    return asyncio.create_task(context.permits.acquire(request, lambda: 0, max_batch))


def release(context, request, status=200, **headers):
    return context.permits.release(request, Response(request.url, status, headers))


def requests(count, domain="a.com"):
    return [Request(f"https://{domain}/{number}") for number in range(count)]


def test_a_domain_gets_permits_in_order_up_to_its_concurrency(redis_url):
    async def play():
        context = make_context(redis_url=redis_url, rule={"concurrency": 2})
        pages = requests(4)
        tasks = [acquire(context, each) for each in pages]
        await asyncio.gather(*tasks[:2], acquire(context, other := Request("https://b.com")))
        assert set(context.permits.in_flight) == {*pages[:2], other}

        await release(context, pages[0])
        await tasks[2]

        assert set(context.permits.in_flight) == {*pages[1:3], other}

    run(play())


def test_concurrent_requests_bounds_all_domains_together():
    async def play():
        context = make_context(CONCURRENT_REQUESTS=1)
        first, second = Request("https://a.com"), Request("https://b.com")
        await acquire(context, first)
        waiter = acquire(context, second)
        await settle()
        assert not waiter.done()

        await release(context, first)
        await waiter

    run(play())


def test_a_domain_is_stuck_behind_its_own_limit_but_not_behind_concurrent_requests(monkeypatch):
    monkeypatch.setattr(waiting, "STUCK_SECONDS", 0)

    async def play():
        context = make_context(rule={"concurrency": 1}, CONCURRENT_REQUESTS=2)
        (first, second), other = requests(2), Request("https://b.com")
        await acquire(context, first)
        limited = acquire(context, second)
        await settle()
        assert context.waiting.is_stuck("a.com")

        await acquire(context, other)
        crowded_out = acquire(context, Request("https://c.com"))
        await settle()
        assert not context.waiting.is_stuck("c.com")

        await release(context, other)
        await crowded_out
        limited.cancel()

    run(play())


@pytest.mark.parametrize(("limit", "raised_to"), [(2, 5), (0, 0)])
def test_waiting_requests_raise_the_engines_concurrency_within_a_bound(limit, raised_to):
    async def play():
        context = make_context(rule={"paused": True}, CONCURRENT_REQUESTS=limit)
        downloader = context.crawler.engine.downloader
        tasks = [acquire(context, each) for each in requests(9)]
        await settle()
        assert downloader.total_concurrency == raised_to
        assert context.waiting.explain() == "Waiting for a.com, because an operator has paused it."

        for task in tasks:
            task.cancel()
        await settle()

        assert (downloader.total_concurrency, context.waiting.explain()) == (limit, "")

    run(play())


def test_the_queue_skips_a_domain_while_its_requests_wait():
    async def play():
        context = make_context()
        queue = DomainQueue(context.crawler, {"downstream_queue_cls": FifoMemoryQueue, "key": ""})
        slow, quick = requests(1, "slow.com"), requests(2, "quick.com")
        for request in slow + quick:
            queue.push(request)

        with context.waiting.waiting_for("slow.com"):
            assert [queue.pop(), queue.pop(), queue.pop()] == [*quick, None]
        assert (queue.pop(), len(queue)) == (slow[0], 0)

    run(play())


def test_a_refusal_pauses_the_domain_until_the_spider_closes():
    async def play():
        context, (first, second) = make_context(), requests(2)
        await acquire(context, first)
        await release(context, first, 429, **{"Retry-After": "600"})
        waiter = acquire(context, second)
        await settle()
        assert context.waiting.explain() == "Waiting for a.com, because it answered HTTP 429."

        start_closing(context)

        with pytest.raises(ClosedFirstError):
            await waiter

    run(play())


def test_a_direct_download_outlasts_the_spiders_closing_but_not_a_shutdown():
    async def play():
        context = make_context(rule={"concurrency": 1})
        first, second, third = (each.replace(meta={DIRECT: True}) for each in requests(3))
        await acquire(context, first)
        completed, abandoned = acquire(context, second), acquire(context, third)
        start_closing(context)

        await release(context, first)
        await completed

        context.crawler.engine.running = False
        with pytest.raises(ClosedFirstError):
            await abandoned

    run(play())


def test_a_cancelled_tasks_request_gets_no_permit():
    async def play():
        (task := Task("key")).is_cancelled = True
        await acquire(make_context(), Request("https://a.com", meta={TASK: task}))

    with pytest.raises(IgnoreRequest, match="its task was cancelled"):
        run(play())


@pytest.mark.servers
def test_a_refund_that_is_cancelled_before_it_has_a_thread_still_frees_the_permit(redis):
    async def play():
        redis.wipe()
        context, (first, second) = make_context(redis_url=redis.url), requests(2)
        loop, proceed = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        await acquire(context, first)
        loop.run_in_executor(None, proceed.wait)
        refund = asyncio.create_task(context.permits.refund(first))
        await settle()

        refund.cancel()
        await settle()
        proceed.set()

        held = await acquire(context, second)
        [key] = redis.keys("crawl:*:permits")
        with Redis.from_url(redis.url) as client:
            assert client.zrange(key, 0, -1) == [held.permit.id.encode()]

    run(play())


@pytest.mark.parametrize("seed", range(3))
def test_cancelling_at_random_moments_leaks_no_permit_turn_or_concurrency(redis_url, seed):
    async def play():
        chance = random.Random(seed)
        context = make_context(redis_url=redis_url, rule={"concurrency": 3}, CONCURRENT_REQUESTS=4)

        async def fetch(request):
            await context.permits.acquire(request, lambda: 0, 3)
            await release(context, request)

        tasks = [asyncio.create_task(fetch(each)) for each in requests(40) + requests(40, "b.com")]
        for task in chance.sample(tasks, 50):
            await asyncio.sleep(chance.choice([0, 0, 0.001]))
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        assert not any(isinstance(each, Exception) for each in results)

        # Every permit and every place is available again, without waiting for one to expire.
        pages = requests(3) + requests(1, "b.com")
        await asyncio.wait_for(asyncio.gather(*(acquire(context, each) for each in pages)), 8)
        assert context.crawler.engine.downloader.total_concurrency == 4

    run(play())
