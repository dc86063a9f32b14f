"""Looks up names with the reactor's resolver, and filters the addresses that connections get."""

import socket
from collections.abc import Callable
from typing import Any

from scrapy.utils.asyncio import run_in_thread
from scrapy.utils.defer import maybe_deferred_to_future
from scrapy.utils.reactor import is_reactor_installed
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHostnameResolver, IResolutionReceiver
from zope.interface import implementer

Keep = Callable[[str, str], bool]


@implementer(IResolutionReceiver)
class ResolutionReceiver:
    def __init__(
        self, found: Callable[[Any], object], done: Callable[[], object], began: Any = id
    ) -> None:
        self.resolutionBegan, self.addressResolved, self.resolutionComplete = began, found, done


@implementer(IHostnameResolver)
class FilteringResolver:
    """Guards against DNS rebinding: a name may resolve differently when it is connected to."""

    def __init__(self, inner: Any, keep: Keep) -> None:
        self.inner, self._keep = inner, keep

    def resolveHostName(self, receiver: Any, host: str, *rest: Any, **options: Any) -> Any:
        def found(address: Any) -> None:
            if self._keep(host, address.host):
                receiver.addressResolved(address)

        filtering = ResolutionReceiver(found, receiver.resolutionComplete, receiver.resolutionBegan)
        return self.inner.resolveHostName(filtering, host, *rest, **options)


async def addresses_of(host: str, keep: Keep) -> list[str]:
    """Return all of a host's addresses. Later connections get only those that ``keep`` accepts."""
    if not is_reactor_installed():
        return await run_in_thread(_ask_system, host)
    from twisted.internet import reactor

    running: Any = reactor
    if not isinstance(
        running.nameResolver, FilteringResolver
    ):  # not sooner: Scrapy installs its own late
        running.installNameResolver(FilteringResolver(running.nameResolver, keep))
    found: list[Any] = []
    done: Deferred[None] = Deferred()
    running.nameResolver.inner.resolveHostName(
        ResolutionReceiver(found.append, lambda: done.callback(None)), host
    )
    await maybe_deferred_to_future(done)
    return [address.host for address in found]


def _ask_system(host: str) -> list[str]:
    try:
        return [str(each[4][0]) for each in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        return []
