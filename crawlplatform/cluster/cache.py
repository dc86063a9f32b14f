"""Values and locks that expire, such as a site's robots.txt and the lock for fetching it."""

import time
from collections.abc import Mapping, Sequence

from crawlplatform.cluster.connection import PREFIX, Connection, translate_outages


class RedisCache:
    def __init__(self, connection: Connection) -> None:
        self._redis, self._lua = connection.redis, connection.lua
        self._run_all = connection.run_all

    def get(self, name: str) -> bytes | None:
        with translate_outages(self._redis):
            value: bytes | None = self._redis.get(f"{PREFIX}:{name}")
        return value

    def get_many(self, names: Sequence[str]) -> list[bytes | None]:
        with translate_outages(self._redis):
            return list(self._redis.mget([f"{PREFIX}:{name}" for name in names]))

    def set(self, name: str, value: bytes, seconds: float) -> None:
        with translate_outages(self._redis):
            self._redis.set(f"{PREFIX}:{name}", value, px=max(1, round(seconds * 1000)))

    def lock(self, name: str, holder: str, seconds: float) -> bool:
        """Take or extend a lock, or with 0 seconds release it. False if another holder has it."""
        with translate_outages(self._redis):
            return bool(self._lua["lock"]([f"{PREFIX}:{name}"], [holder, round(seconds * 1000)]))

    def lock_many(self, seconds: Mapping[str, float], holder: str) -> None:
        """Call ``lock`` for each name, in one round trip."""
        self._run_all(
            [
                ("lock", [f"{PREFIX}:{name}"], [holder, round(each * 1000)])
                for name, each in seconds.items()
            ]
        )


class LocalCache:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[bytes, float]] = {}

    def get(self, name: str) -> bytes | None:
        value, expires = self._entries.get(name, (None, 0.0))
        return value if time.monotonic() < expires else None

    def set(self, name: str, value: bytes, seconds: float) -> None:
        self._entries[name] = (value, time.monotonic() + seconds)

    def lock(self, name: str, holder: str, seconds: float) -> bool:
        if self.get(name) not in (None, holder.encode()):
            return False
        self.set(name, holder.encode(), seconds)
        return True

    def lock_many(self, seconds: Mapping[str, float], holder: str) -> None:
        for name, each in seconds.items():
            self.lock(name, holder, each)
