"""Gives a page the user agent and cookies of Scrapy's request, and reads its cookies back."""

import re
from collections.abc import Iterator
from email.utils import formatdate
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import CDPSession, Page
from scrapy import Request

from crawlplatform.rules.user_agents import client_hints


def user_agent_of(request: Request) -> str:
    return (request.headers.get("User-Agent") or b"").decode("latin-1")


async def set_user_agent(cdp: CDPSession, request: Request) -> None:
    """Set the client hints too, or they would name Chromium whatever the user agent says."""
    if not (agent := user_agent_of(request)):
        return
    override: dict[str, Any] = {"userAgent": agent}
    # Scrapy's default
    if (language := request.headers.get("Accept-Language")) not in (None, b"en"):
        override["acceptLanguage"] = re.sub(r";q=[\d.]+", "", (language or b"").decode("latin-1"))
    if hints := client_hints(agent):
        override["userAgentMetadata"] = {
            "brands": [{"brand": name, "version": each} for name, each in hints.brands.items()],
            "platform": hints.platform,
            "mobile": hints.mobile,
            **dict.fromkeys(("platformVersion", "architecture", "model"), ""),
        }
    await cdp.send("Emulation.setUserAgentOverride", override)


async def copy_cookies_to(page: Page, request: Request) -> None:
    pairs = (request.headers.get("Cookie") or b"").decode(errors="replace").split("; ")
    if wanted := {(name, value) for name, _, value in (p.partition("=") for p in pairs) if name}:
        wanted -= {
            (each["name"], each["value"]) for each in await page.context.cookies(request.url)
        }
        site = urljoin(request.url, "/")
        await page.context.add_cookies([{"name": n, "value": v, "url": site} for n, v in wanted])


async def cookies_from(page: Page, url: str) -> list[str]:
    """Return the page's cookies as Set-Cookie values, including those that scripts set."""
    return ["; ".join(_attributes(dict(each))) for each in await page.context.cookies(url)]


def _attributes(cookie: dict[str, Any]) -> Iterator[str]:
    yield f"{cookie['name']}={cookie['value']}"
    yield f"Path={cookie['path']}"
    if cookie["domain"].startswith("."):
        yield f"Domain={cookie['domain']}"
    if cookie["expires"] > 0:
        yield f"Expires={formatdate(cookie['expires'], usegmt=True)}"
    if cookie["secure"]:
        yield "Secure"
