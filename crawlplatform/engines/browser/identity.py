"""Gives a page the user agent of Scrapy's request."""

import re
from typing import Any

from playwright.async_api import CDPSession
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
