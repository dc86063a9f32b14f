import asyncio
import json
import threading

import pytest

from crawlplatform.attempt.delivery import FULL_BATCH_BYTES, ItemDelivery
from crawlplatform.errors import ConflictError
from tests.support.waiting import until


class Receiver:
    """Stands where the link does, and takes nothing until it is opened."""

    def __init__(self):
        self.open = threading.Event()
        self.stored, self.batches = [], []

    def send_items(self, first, lines):
        self.open.wait()
        assert first == len(self.stored)
        self.batches.append(len(lines))
        self.stored += map(json.loads, lines)


def test_the_crawl_waits_at_the_bound_and_nothing_is_lost():
    receiver = Receiver()
    delivery = ItemDelivery(receiver, max_held_bytes=100)
    items = [{"n": number} for number in range(10, 40)]  # 9 bytes each

    async def crawl():
        for item in items:
            await delivery.add(item)

    async def outage():
        task = asyncio.create_task(crawl())
        await asyncio.sleep(0)
        assert (delivery.count, task.done()) == (12, False)
        receiver.open.set()
        await task

    asyncio.run(outage())
    delivery.close()

    assert receiver.stored == items


def test_a_refusal_surfaces_when_the_crawl_closes():
    class Refuser:
        def send_items(self, first, lines):
            raise ConflictError("replaced")

    delivery = ItemDelivery(Refuser())
    asyncio.run(delivery.add({"n": 1}))

    with pytest.raises(ConflictError, match="replaced"):
        delivery.close()


def test_after_the_first_batch_items_collect_until_a_batch_is_full():
    receiver = Receiver()
    receiver.open.set()
    delivery = ItemDelivery(receiver, every=3600)
    asyncio.run(delivery.add({"n": 0}))
    until(lambda: receiver.stored)

    for item in ({"n": 1}, {"n": 2}, {"text": "x" * FULL_BATCH_BYTES}):
        asyncio.run(delivery.add(item))
    until(lambda: len(receiver.stored) == 4)
    asyncio.run(delivery.add({"n": 3}))
    delivery.close()

    assert receiver.batches == [1, 3, 1]
