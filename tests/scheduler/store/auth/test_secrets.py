"""Secrets at rest."""

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.store.auth import secrets
from scheduler.vault import Vault


def test_a_secret_needs_its_key_and_cannot_be_removed_while_a_schedule_uses_it(driver):
    vault, longest = Vault("one"), "é" * 8192
    driver.do(secrets.put, vault, "crawlplatform", "PIN", longest)
    driver.schedule(secrets=["PIN"])

    assert driver.do(secrets.values, vault, "crawlplatform", ["PIN"]) == {"PIN": longest}
    with pytest.raises(InvalidError, match="the same CRAWL_SECRET_KEY"):
        driver.do(secrets.values, Vault("two"), "crawlplatform", ["PIN"])
    with pytest.raises(ConflictError, match="the schedule s names PIN"):
        driver.do(secrets.remove, "crawlplatform", "PIN")
