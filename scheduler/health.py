"""Reads a scheduler's /health, whose checks matter whether it answers 200 or 503."""

from contextlib import suppress

import urllib3
from urllib3.exceptions import HTTPError

from crawlplatform.client import root_cause

TIMEOUT_SECONDS = 6


def read_health(url: str) -> dict[str, bool] | str:
    """Return a scheduler's health checks, or the reason why they could not be read."""
    try:
        reply = urllib3.request("GET", f"{url}/health", retries=False, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        return root_cause(error)
    with suppress(ValueError, KeyError, TypeError):
        return {"database": False} | dict(reply.json()["checks"])
    return f"HTTP {reply.status}"
