import asyncio

import pytest

from crawlplatform.errors import BusyError
from scheduler.api import capacity
from scheduler.api.capacity import Limits, Pool

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Callers:
    """Opens calls in a pool. Each keeps its turn until the test cancels it."""

    def __init__(self, **limits):
        self.pool = Pool(Limits("downloads", **limits))
        self.started = []
        self._tasks = []  # or the garbage collector could end a call that waits for ever

    async def call(self, token, behaviour=lambda _: asyncio.Future()):
        async def run():
            async with self.pool.admit(token) as call:
                self.started.append(token)
                await behaviour(call)

        self._tasks.append(task := asyncio.create_task(run()))
        await settle()
        return task


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_a_token_gets_its_limit_and_all_tokens_together_twice_that():
    callers = Callers(open=2, running=1)
    first, *_ = [await callers.call(token) for token in "aab"]

    with pytest.raises(BusyError, match="limit of 2 open downloads for one token"):
        await (await callers.call("a"))
    await callers.call("c")
    with pytest.raises(BusyError, match="limit of 4 open downloads for all tokens"):
        await (await callers.call("d"))
    assert callers.started == ["a", "b"]

    first.cancel()
    await settle()

    assert not (await callers.call("d")).done()


async def test_a_tokens_long_queue_does_not_go_before_another_token():
    callers = Callers(open=10, running=1)
    first, *_ = [await callers.call(token) for token in "abaaaac"]

    first.cancel()
    await settle()

    assert callers.started == ["a", "b", "c"]


async def test_a_call_that_waits_too_long_is_refused_and_holds_nothing():
    callers = Callers(open=2, running=1, max_wait=0.01)
    first, _ = await callers.call("a"), await callers.call("b")

    with pytest.raises(BusyError, match=r"waited for the limit of 0\.01 s behind other downloads"):
        await (await callers.call("c"))  # it had its token's turn, but not the pool's
    first.cancel()
    await settle()
    await callers.call("c")

    assert callers.started == ["a", "b", "c"]


async def test_calls_that_never_wait_are_counted_too():
    pool = Pool(Limits("calls", open=2, running=1))

    async def call():
        async with pool.admit("a"):
            return "served"

    outcomes = await asyncio.gather(call(), call(), call(), return_exceptions=True)

    assert [type(each) for each in outcomes] == [str, str, BusyError]


async def test_an_idle_call_lets_others_run_and_then_queues_again():
    callers, woken = Callers(open=3, running=1), asyncio.Event()

    async def wait(call):
        async with call.idle():
            await woken.wait()

    idle, busy = await callers.call("a", wait), await callers.call("a")
    woken.set()
    await settle()
    assert (callers.started, idle.done()) == (["a", "a"], False)

    busy.cancel()
    await idle


async def test_a_call_that_has_no_need_to_wait_keeps_its_turn():
    callers = Callers(open=3, running=1)

    async def read_at_once(call):
        async with call.idle():
            pass
        await asyncio.Future()

    await callers.call("a", read_at_once)
    await callers.call("a")

    assert callers.started == ["a"]


async def stall(call):
    async with call.idle():
        with call.waiting_for_caller(3600, asyncio.current_task().cancel):
            await asyncio.Future()


async def test_a_caller_that_has_only_just_paused_keeps_its_place():
    callers = Callers(open=1, running=1)
    paused = await callers.call("a", stall)

    with pytest.raises(BusyError):
        await (await callers.call("a"))
    assert not paused.done()


async def test_the_longest_stalled_caller_of_the_same_token_makes_room(monkeypatch):
    monkeypatch.setattr(capacity, "STALLED_AFTER_SECONDS", 0)
    callers = Callers(open=2, running=1)
    stalled = [await callers.call(token, stall) for token in "baa"]

    await callers.call("a")

    assert [task.done() for task in stalled] == [False, True, False]
    assert callers.started == ["b", "a", "a", "a"]


@pytest.mark.parametrize(("size", "is_dropped"), [(1, True), (10**6, False)])
async def test_a_trickle_of_bytes_counts_as_a_stall(monkeypatch, size, is_dropped):
    now, dropped = [0], []
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: now[0])

    async with Callers(open=1, running=1).pool.admit("a") as call:
        for _ in range(5):
            with call.waiting_for_caller(60, lambda: dropped.append(True)):
                now[0] += 20
                await settle()
            call.count_transferred(size)

    assert bool(dropped) == is_dropped


@pytest.mark.parametrize("max_seconds", [0.01, 3600])
async def test_only_a_crowd_gives_way_to_attempts_and_not_for_ever(monkeypatch, max_seconds):
    monkeypatch.setattr(capacity, "CROWD", 1)
    monkeypatch.setattr(capacity, "MAX_GIVE_WAY_SECONDS", max_seconds)
    attempts, users = Callers(open=9, running=9), Callers(open=9, running=9)
    users.pool = Pool(users.pool.limits, [attempts.pool])
    attempt = await attempts.call("attempt")

    await users.call("a")
    await users.call("b")
    if max_seconds > 1:
        assert users.started == ["a"]
        attempt.cancel()
    await asyncio.sleep(0.02)
    await settle()

    assert users.started == ["a", "b"]
