"""A connection to the cluster's Redis, with the Lua files loaded."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import (
    AskError,
    ClusterCrossSlotError,
    ClusterDownError,
    NoScriptError,
    ResponseError,
)
from redis.retry import Retry

from crawlplatform.addresses import at_host
from crawlplatform.errors import InvalidError, UnavailableError
from crawlplatform.protocol import VERSION

# Old and new eggs share the keys, so their layout changes only with the protocol's version.
PREFIX = f"crawl:v{VERSION}"
TIMEOUT_SECONDS = 2
# These errors are bugs in the command. Any other, such as a full server's, may be temporary.
PERMANENT = re.compile(r"WRONGTYPE|unknown command|user_script:\d+: (?!.*(OOM|READONLY|MISCONF))")
DEMOTED = re.compile(r"read only replica|Link with MASTER is down")

LuaCall = tuple[str, Sequence[str], Sequence[object]]  # a Lua file's name, keys and arguments


class ClusterModeError(UnavailableError):
    """Use another Redis. One Lua script works on keys that a Redis Cluster would spread out."""


class Connection:
    def __init__(self, url: str) -> None:
        try:
            self.redis: Any = redis.Redis.from_url(
                at_host(url, "localhost"),
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:  # its message may contain a part of the password
            raise InvalidError("CRAWL_REDIS_URL must look like redis://:password@host") from None
        self.lua: dict[str, Any] = {
            file.name.removesuffix(".lua"): self.redis.register_script(file.read_text())
            for file in (files(__package__) / "lua").iterdir()
        }

    def run_all(self, calls: Sequence[LuaCall]) -> list[Any]:
        """Run scripts in one round trip. redis-py's pipeline would first check that they exist."""
        with translate_outages(self.redis):
            try:
                return self._send(calls)
            except NoScriptError:
                for script in self.lua.values():
                    self.redis.script_load(script.script)
                return self._send(calls)

    def _send(self, calls: Sequence[LuaCall]) -> list[Any]:
        with self.redis.pipeline(transaction=False) as batch:
            for name, keys, arguments in calls:
                batch.evalsha(self.lua[name].sha, len(keys), *keys, *arguments)
            return list(batch.execute())

    def read_hashes(self, keys: Sequence[str]) -> tuple[float, list[dict[bytes, bytes]]]:
        """Return Redis's time and the hashes, in one round trip."""
        with translate_outages(self.redis), self.redis.pipeline(transaction=False) as batch:
            batch.time()
            for key in keys:
                batch.hgetall(key)
            (seconds, microseconds), *hashes = batch.execute()
        return seconds + microseconds / 1e6, hashes

    def info(self) -> dict[str, Any]:
        """Return nothing if INFO is renamed or forbidden, as on some managed servers."""
        with translate_outages(self.redis), suppress(ResponseError):
            return dict(self.redis.info())
        return {}


def domain_keys(domain: str, *names: str) -> list[str]:
    return [f"{PREFIX}:domain:{domain}:{name}" for name in names]


@contextmanager
def translate_outages(client: redis.Redis) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        if DEMOTED.search(str(error)):
            # After a failover the address leads to the new primary, but open connections do not.
            client.connection_pool.disconnect(inuse_connections=False)
        elif isinstance(error, AskError | ClusterCrossSlotError | ClusterDownError):
            raise ClusterModeError(
                "Redis runs in cluster mode, which is not supported; set CRAWL_REDIS_URL to a "
                "server that has cluster-enabled no"
            ) from error
        elif PERMANENT.search(str(error)):
            raise
        raise UnavailableError(f"Redis does not answer: {error}") from error
