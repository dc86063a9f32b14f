"""The channels that watches name. Each one's URL is in a secret of the schedule's project."""

from crawlplatform.errors import InvalidError
from scheduler.channels import Channel, channels_in_variable
from scheduler.store.auth import secrets
from scheduler.store.database import Transaction
from scheduler.store.schedules import search
from scheduler.vault import Vault


def read(tx: Transaction, vault: Vault, project: str, secret: str) -> str:
    return secrets.values(tx, vault, project, [secret])[secret]


def parse(secret: str, value: str) -> Channel:
    try:
        [channel] = channels_in_variable(value)
    except ValueError:
        raise InvalidError(
            f"the secret {secret} does not hold one channel; set it to an Apprise URL, such as "
            "discord://ID/TOKEN, or to an http or https address"
        ) from None
    return channel


def in_use(tx: Transaction) -> list[tuple[str, str]]:
    """Return the project and the secret of each channel that a schedule names."""
    specs = (schedule.spec for schedule in search.mentioning(tx, "channel"))
    return sorted({(spec.project, name) for spec in specs for name in spec.channels})
