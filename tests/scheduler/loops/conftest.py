from datetime import UTC, datetime, timedelta

import pytest

from scheduler.loops.leadership import Leadership
from scheduler.store.cluster import lease


@pytest.fixture
def leader(driver, monkeypatch):
    """A leader whose lease needs no renewal. The driver's clock is set to the real time."""
    for name in ("DURATION", "MAX_RENEWAL_GAP"):
        monkeypatch.setattr(lease, name, timedelta(hours=1))
    driver.now = datetime.now(UTC) - timedelta(seconds=1)
    (leader := Leadership(driver.db)).run_once()
    return leader
