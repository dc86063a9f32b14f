import asyncio

import pytest

from crawlplatform.engines.browser.contexts import MOST_CONTEXTS, PAGES_A_CONTEXT, Contexts
from crawlplatform.engines.browser.local_proxy import Gate


class Chromium:
    death = ""

    def __init__(self):
        self.open = set()

    async def close_context(self, name):
        self.open.remove(name)


async def browse(keys):
    """Each page's context, and how many were open after it."""
    chromium, gate, found = Chromium(), Gate(None), []
    contexts = Contexts(chromium, gate, lambda name: None)
    for key in keys:
        async with contexts.use(key) as context:
            chromium.open.add(context.name)
        found.append((context.name, len(chromium.open)))
    await gate.close()
    return found


@pytest.mark.parametrize(
    ("keys", "used", "most_open"),
    [(["a"] * (2 * PAGES_A_CONTEXT + 1), 3, 1), (range(30), 30, MOST_CONTEXTS)],
)
def test_contexts_are_recycled_and_bounded(keys, used, most_open):
    names, counts = zip(*asyncio.run(browse(keys)), strict=True)

    assert (len(set(names)), max(counts)) == (used, most_open)
