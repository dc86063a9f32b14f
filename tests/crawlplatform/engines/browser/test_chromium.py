import asyncio
import time
from unittest.mock import AsyncMock, Mock

import pytest

from crawlplatform.engines.browser import chromium
from crawlplatform.engines.browser.chromium import Chromium, wait_while_running
from crawlplatform.engines.browser.flags import disable_features_flag
from tests.support.runtime import run, settle


def test_a_pause_of_this_process_is_not_taken_for_a_hang():
    async def answer_after_a_pause():
        time.sleep(2.1)
        await asyncio.sleep(0.01)

    run(wait_while_running(answer_after_a_pause(), 2))


def test_a_call_that_is_never_answered_times_out():
    with pytest.raises(TimeoutError):
        asyncio.run(wait_while_running(asyncio.Event().wait(), 1))


def test_the_features_that_a_project_disables_stay_disabled():
    flag = disable_features_flag(["--lang=de", "--disable-features=One,Two"])

    assert {"One", "Two", "HttpsUpgrades"} < set(flag.partition("=")[2].split(","))


def test_a_close_that_is_cancelled_still_kills_the_processes(monkeypatch):
    handler = Mock(close=asyncio.Event().wait)
    monkeypatch.setattr(chromium, "ScrapyPlaywrightDownloadHandler", lambda _: handler)
    monkeypatch.setattr(chromium, "BrowserProcesses", Mock())
    for name, stub in (("_configure", Mock()), ("_start", AsyncMock())):
        monkeypatch.setattr(Chromium, name, stub)

    async def cancel_close():
        browser = Chromium(Mock(), Mock(), managed=False)
        closing = asyncio.ensure_future(browser.close())
        await settle()
        closing.cancel()
        await asyncio.wait([closing])
        return browser

    run(cancel_close()).processes.kill.assert_called_once()
