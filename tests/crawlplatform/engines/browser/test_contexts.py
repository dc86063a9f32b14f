import asyncio

import pytest

from crawlplatform.engines.browser.contexts import MAX_CONTEXTS, MAX_PAGES_PER_CONTEXT, ContextPool
from crawlplatform.engines.browser.local_proxy import BrowserProxy


class Chromium:
    closed_because = ""

    def __init__(self):
        self.open = set()

    async def close_context(self, name):
        self.open.remove(name)


async def browse(keys):
    """Return each page's context, and how many contexts were open after that page."""
    chromium, proxy, found = Chromium(), BrowserProxy(None), []
    contexts = ContextPool(chromium, proxy, lambda name: None)
    for key in keys:
        async with contexts.use(key) as context:
            chromium.open.add(context.name)
        found.append((context.name, len(chromium.open)))
    await proxy.close()
    return found


@pytest.mark.parametrize(
    ("keys", "used", "max_open"),
    [(["a"] * (2 * MAX_PAGES_PER_CONTEXT + 1), 3, 1), (range(30), 30, MAX_CONTEXTS)],
)
def test_contexts_are_recycled_and_bounded(keys, used, max_open):
    names, counts = zip(*asyncio.run(browse(keys)), strict=True)

    assert (len(set(names)), max(counts)) == (used, max_open)
