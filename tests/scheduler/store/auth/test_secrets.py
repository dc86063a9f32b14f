"""Secrets at rest."""

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.store.auth import secrets
from scheduler.vault import Vault


def test_a_secret_opens_only_with_its_key_and_stays_while_a_schedule_names_it(world):
    vault, longest = Vault("one"), "é" * 8192
    world.do(secrets.put, vault, "crawlplatform", "PIN", longest)
    world.schedule(secrets=["PIN"])

    assert world.do(secrets.values, vault, "crawlplatform", ["PIN"]) == {"PIN": longest}
    with pytest.raises(InvalidError, match="the same CRAWL_SECRET_KEY"):
        world.do(secrets.values, Vault("two"), "crawlplatform", ["PIN"])
    with pytest.raises(ConflictError, match="the schedule s names PIN"):
        world.do(secrets.remove, "crawlplatform", "PIN")
