import asyncio
import base64
from urllib.parse import urlsplit

import pytest

from crawlplatform.addresses import networks_in_variable
from crawlplatform.engines.browser.local_proxy import BrowserProxy
from crawlplatform.guard.address_guard import AddressGuard
from tests.support.sites import page

pytestmark = pytest.mark.servers


def through_proxy(message, *, allowed="127.0.0.1", is_open=True, password=None):
    async def send():
        proxy = BrowserProxy(AddressGuard(networks_in_variable(allowed), public_only=True))
        route = proxy.open_route()
        route.is_open = is_open
        settings = proxy.settings_for(route)
        login = base64.b64encode(f"crawl:{password or settings['password']}".encode()).decode()
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(settings["server"]).port
        )
        writer.write(message.format(f"Proxy-Authorization: Basic {login}\r\n\r\n").encode())
        reply = await reader.read()
        writer.close()
        await proxy.close()
        return reply.decode()

    return asyncio.run(send())


@pytest.fixture(params=["plain", "tunnel"])
def message(request, site):
    site.pages["/a"] = page("hello")
    address = f"localhost:{urlsplit(site.url).port}"
    if request.param == "plain":
        return f"GET http://{address}/a HTTP/1.1\r\n{{}}"
    return f"CONNECT {address} HTTP/1.1\r\n{{}}GET /a HTTP/1.0\r\n\r\n"


def test_the_guard_checks_the_address_that_the_proxy_connects_to(message, site):
    assert "hello" in through_proxy(message)
    assert through_proxy(message, allowed="") == ""

    assert [headers["Proxy-Authorization"] for headers in site.headers_of("/a")] == [None]


def test_nothing_passes_without_the_password_or_before_a_permit(message, site):
    assert " 407 " in through_proxy(message, password="guess")
    assert through_proxy(message, is_open=False) == ""
    assert site.hits == []
