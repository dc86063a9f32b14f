import asyncio

import pytest
from scrapy import Request

from crawlplatform.exceptions import PrivateAddressError
from crawlplatform.guard import address_guard as module
from crawlplatform.guard.address_guard import AddressGuard


@pytest.fixture
def guard(monkeypatch):
    """With names that resolve as the test says. Nothing is connected to."""

    async def addresses_of(host, keep):
        return {"public.test": ["93.184.216.34"]}.get(host, [])

    monkeypatch.setattr(module, "addresses_of", addresses_of)
    return AddressGuard(public_only=False)


@pytest.mark.parametrize("host", ["public.test", "known-only-to-the-proxy.test"])
def test_trust_ends_once_a_site_that_may_be_public_has_been_asked(guard, host):
    assert guard.trusts(Request("file:///seeds"))

    asyncio.run(guard.check_host(host, 80, trusted=True))

    assert not guard.trusts(Request("file:///secret"))


def test_a_name_that_was_public_cannot_turn_private(guard):
    asyncio.run(guard.check_host("public.test", 80, trusted=True))

    with pytest.raises(PrivateAddressError):
        guard.check_address("public.test", 80, "127.0.0.2", trusted=True)
