import asyncio
from contextlib import ExitStack
from unittest.mock import Mock

from crawlplatform.throttle import lock_renewal
from crawlplatform.throttle.lock_renewal import LockRenewal
from tests.support.runtime import make_context, run


def test_all_locks_are_renewed_in_one_call_and_again_after_a_time_with_none(monkeypatch):
    monkeypatch.setattr(lock_renewal, "LOCK_SECONDS", 0.04)

    async def play():
        backend, renewed = make_context().backend, asyncio.Queue()
        backend.cache = Mock(lock_many=lambda *arguments: renewed.put_nowait(arguments))
        renewal = LockRenewal(backend, "me")

        with ExitStack() as held:
            for name in "abc":
                held.enter_context(renewal.keeping(name, lambda name=name: name == "c"))
            assert await renewed.get() == ({"a": 0.04, "b": 0.04, "c": 0}, "me")

        with renewal.keeping("d", lambda: False):
            while (call := await renewed.get())[0].keys() != {"d"}:
                assert call[0].keys() == {"a", "b", "c"}  # a renewal from before

    run(play())
