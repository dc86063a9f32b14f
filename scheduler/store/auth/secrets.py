"""Each project's secrets, which are stored encrypted."""

import base64
import os
from collections.abc import Iterable, Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.policy.specs import JobSpec, ScheduleSpec
from scheduler.store.database import Transaction
from scheduler.store.schedules import search
from scheduler.store.tables import Secret
from scheduler.vault import Vault

WEBHOOK_KEY = ".webhook"  # users cannot choose this name
WRONG_KEY = "was encrypted with another key; give all schedulers the same CRAWL_SECRET_KEY"


def put(tx: Transaction, vault: Vault, project: str, name: str, value: str) -> Secret:
    return tx.merge(
        Secret(project=project, name=name, ciphertext=vault.encrypt(value), set_at=tx.now)
    )


def for_project(tx: Transaction, project: str) -> Sequence[Secret]:
    query = select(Secret).where(Secret.project == project, Secret.name != WEBHOOK_KEY)
    return tx.scalars(query.order_by(Secret.name)).all()


def remove(tx: Transaction, project: str, name: str) -> None:
    if (secret := tx.get(Secret, (project, name))) is None:
        raise NotFoundError(f"{project} has no secret {name}; `crawlctl secrets` lists them")
    for schedule in search.mentioning(tx, project, name):
        spec = schedule.spec
        if spec.project == project and name in (*spec.secrets, *spec.channels):
            raise ConflictError(f"the schedule {schedule.name} names {name}; change that first")
    tx.delete(secret)


def require_all(tx: Transaction, spec: JobSpec) -> None:
    for name in spec.secrets:
        _get(tx, spec.project, name)


def require_channels(tx: Transaction, spec: ScheduleSpec) -> None:
    for name in spec.channels:
        _get(tx, spec.project, name, key="watch")


def values(tx: Transaction, vault: Vault, project: str, names: Iterable[str]) -> dict[str, str]:
    decrypted = {}
    for name in names:
        if (value := vault.decrypt(_get(tx, project, name).ciphertext)) is None:
            raise InvalidError(f"secrets: {name} {WRONG_KEY}, or set it again")
        decrypted[name] = value
    return decrypted


def all_readable(tx: Transaction, vault: Vault, project: str) -> dict[str, str]:
    decrypted = {each.name: vault.decrypt(each.ciphertext) for each in for_project(tx, project)}
    return {name: value for name, value in decrypted.items() if value is not None}


def webhook_key(tx: Transaction, vault: Vault, project: str, *, renew: bool = False) -> str:
    """Return the key that signs the project's webhooks, creating it on first use."""
    secret = tx.get(Secret, (project, WEBHOOK_KEY))
    if renew or secret is None:
        fresh = "whsec_" + base64.b64encode(os.urandom(32)).decode()
        secret = put(tx, vault, project, WEBHOOK_KEY, fresh)
    if (key := vault.decrypt(secret.ciphertext)) is None:
        raise InvalidError(f"the webhook key of {project} {WRONG_KEY}, or renew it")
    return key


def _get(tx: Transaction, project: str, name: str, key: str = "secrets") -> Secret:
    if (secret := tx.get(Secret, (project, name))) is None:
        command = f"crawlctl secrets set {name} --project {project}"
        raise InvalidError(f"{key}: {project} has no {name}; add it with `{command}`")
    return secret
