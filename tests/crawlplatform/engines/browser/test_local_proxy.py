import asyncio
import base64
from urllib.parse import urlsplit

import pytest

from crawlplatform.addresses import networks_in_variable
from crawlplatform.engines.browser.local_proxy import Gate
from crawlplatform.guard.address_guard import AddressGuard
from tests.support.sites import page

pytestmark = pytest.mark.servers


def through_gate(message, *, allowed="127.0.0.1", is_open=True, password=None):
    async def ask():
        gate = Gate(AddressGuard(networks_in_variable(allowed), public_only=True))
        route = gate.open_route()
        route.is_open = is_open
        settings = gate.settings_for(route)
        login = base64.b64encode(f"gate:{password or settings['password']}".encode()).decode()
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(settings["server"]).port
        )
        writer.write(message.format(f"Proxy-Authorization: Basic {login}\r\n\r\n").encode())
        reply = await reader.read()
        writer.close()
        await gate.close()
        return reply.decode()

    return asyncio.run(ask())


@pytest.fixture(params=["plain", "tunnel"])
def message(request, site):
    site.pages["/a"] = page("hello")
    place = f"localhost:{urlsplit(site.url).port}"
    if request.param == "plain":
        return f"GET http://{place}/a HTTP/1.1\r\n{{}}"
    return f"CONNECT {place} HTTP/1.1\r\n{{}}GET /a HTTP/1.0\r\n\r\n"


def test_the_address_that_is_connected_to_is_checked(message, site):
    assert "hello" in through_gate(message)
    assert through_gate(message, allowed="") == ""

    assert [headers["Proxy-Authorization"] for headers in site.headers_of("/a")] == [None]


def test_nothing_passes_without_the_password_or_before_a_permit(message, site):
    assert " 407 " in through_gate(message, password="guess")
    assert through_gate(message, is_open=False) == ""
    assert site.hits == []
