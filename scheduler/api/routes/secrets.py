"""A project's secrets. No route returns a secret's value."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.masking import MIN_SECRET_LENGTH
from scheduler.api.dependencies import ADMIN, READ, Db, SecretVault
from scheduler.policy.spec_types import Name, SecretName, StrictModel
from scheduler.services.views import Page
from scheduler.store.auth import secrets
from scheduler.store.releases import releases
from scheduler.store.tables import Secret
from scheduler.vault import Vault

router = APIRouter(prefix="/api/projects/{project}", tags=["secrets"], dependencies=[READ])

MAX_SECRET_BYTES = 16_384


def _check_value(value: str) -> str:
    if len(value.strip()) < MIN_SECRET_LENGTH:
        raise ValueError(
            f"a secret needs at least {MIN_SECRET_LENGTH} characters, or it could not be hidden in "
            "logs; give a shorter value to the spider as an argument"
        )
    if len(value.encode(errors="replace")) > MAX_SECRET_BYTES or "\0" in value:
        raise ValueError("a secret may hold up to 16KB of text, with no NUL")
    return value


class SecretValue(StrictModel):
    value: Annotated[str, AfterValidator(_check_value)] = Field(repr=False)


class SecretView(BaseModel):
    name: str
    set_at: datetime
    readable: bool
    """False if the secret was encrypted with a key other than this scheduler's."""


class WebhookKey(BaseModel):
    key: str


@router.get("/secrets")
def list_secrets(project: Name, db: Db, vault: SecretVault) -> Page[SecretView]:
    with db.read() as tx:
        return Page(results=[_view(each, vault) for each in secrets.for_project(tx, project)])


@router.put("/secrets/{name}", dependencies=[ADMIN])
def put_secret(
    project: Name, name: SecretName, body: SecretValue, db: Db, vault: SecretVault
) -> SecretView:
    """Set a secret, even before the project's first deploy. New attempts get the new value."""
    with db.write() as tx:
        return _view(secrets.put(tx, vault, project, name, body.value), vault)


@router.delete("/secrets/{name}", status_code=204, dependencies=[ADMIN])
def delete_secret(project: Name, name: SecretName, db: Db) -> None:
    with db.write() as tx:
        secrets.remove(tx, project, name)


@router.post("/webhook-key", dependencies=[ADMIN])
def get_webhook_key(project: Name, db: Db, vault: SecretVault, renew: bool = False) -> WebhookKey:
    """Return the key that signs the project's webhooks, so that a receiver can verify them."""
    with db.write() as tx:
        releases.get(tx, project)
        return WebhookKey(key=secrets.webhook_key(tx, vault, project, renew=renew))


def _view(secret: Secret, vault: Vault) -> SecretView:
    readable = vault.decrypt(secret.ciphertext) is not None
    return SecretView(name=secret.name, set_at=secret.set_at, readable=readable)
