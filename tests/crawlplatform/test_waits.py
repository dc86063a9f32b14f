import asyncio

from hypothesis import given
from hypothesis import strategies as st
from twisted.internet.defer import Deferred

from crawlplatform.waits import FifoLock, Wakeup, receive
from tests.support.runtime import run, settle


def test_a_resource_that_is_granted_before_or_after_the_cancellation_is_given_back():
    async def cancel(*, grant_first):
        grant, given_back = Deferred(), []
        task = asyncio.create_task(receive(grant, given_back.append))
        await settle()
        if grant_first:
            grant.callback("early")
        task.cancel()
        await settle()
        if not grant_first:
            grant.callback("late")
        return task.cancelled(), given_back

    assert run(cancel(grant_first=True)) == (True, ["early"])
    assert run(cancel(grant_first=False)) == (True, ["late"])


@given(
    st.lists(st.tuples(st.sampled_from(["join", "cancel", "dismiss", "step"]), st.integers(0, 9)))
)
def test_the_lock_has_one_holder_in_order_and_ends_free_whatever_is_cancelled(actions):
    lock, inside, holders = FifoLock(), [], []

    async def hold(number):
        async with lock.hold() as is_holder:
            if is_holder:
                assert not inside
                inside.append(number)
                holders.append(number)
                try:
                    await asyncio.sleep(0)
                finally:
                    inside.clear()

    async def play():
        tasks, cancelled = [], set()
        for action, number in actions:
            if action == "join":
                tasks.append(asyncio.create_task(hold(len(tasks))))
            elif action == "cancel" and tasks:
                cancelled.add(task := tasks[number % len(tasks)])
                task.cancel()
            elif action == "dismiss":
                lock.dismiss(number % 3)
            else:
                await asyncio.sleep(0)
        await asyncio.gather(*(set(tasks) - cancelled))
        async with lock.hold() as is_holder:
            assert is_holder

    run(play())

    assert holders == sorted(holders)


def test_a_cancelled_sleep_does_not_wake_the_next_sleeper():
    async def play():
        wakeup = Wakeup()
        first = asyncio.create_task(wakeup.sleep(0.01))
        await asyncio.sleep(0)
        first.cancel()
        second = asyncio.create_task(wakeup.sleep(600))
        await asyncio.sleep(0.05)
        assert not second.done()
        wakeup.wake()
        await second

    run(play())
