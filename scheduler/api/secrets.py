"""A project's secrets. No route returns one."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter
from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.masking import MIN_SECRET_LENGTH
from scheduler.api.dependencies import ADMIN, READ, Db, TheVault
from scheduler.api.paging import Page
from scheduler.policy.specs import Name, SecretName, StrictModel
from scheduler.store.auth import secrets
from scheduler.store.releases import releases
from scheduler.store.tables import Secret
from scheduler.vault import Vault

router = APIRouter(prefix="/api/projects/{project}", tags=["secrets"], dependencies=[READ])

MAX_SECRET_BYTES = 16_384


def _usable(value: str) -> str:
    if len(value.strip()) < MIN_SECRET_LENGTH:
        raise ValueError(f"under {MIN_SECRET_LENGTH} characters cannot be masked; use an argument")
    if len(value.encode(errors="replace")) > MAX_SECRET_BYTES or "\0" in value:
        raise ValueError("a variable holds up to 16KB of text, with no NUL")
    return value


class Value(StrictModel):
    value: Annotated[str, AfterValidator(_usable)] = Field(repr=False)


class SecretView(BaseModel):
    name: str
    set_at: datetime
    readable: bool
    """False if it was sealed with a key other than this scheduler's."""


class WebhookKey(BaseModel):
    key: str


@router.get("/secrets")
def list_secrets(project: Name, db: Db, vault: TheVault) -> Page[SecretView]:
    with db.read() as tx:
        return Page(results=[_view(each, vault) for each in secrets.for_project(tx, project)])


@router.put("/secrets/{name}", dependencies=[ADMIN])
def put_secret(project: Name, name: SecretName, body: Value, db: Db, vault: TheVault) -> SecretView:
    """It may come before the project's first deploy. Attempts that start from now on get it."""
    with db.write() as tx:
        return _view(secrets.put(tx, vault, project, name, body.value), vault)


@router.delete("/secrets/{name}", status_code=204, dependencies=[ADMIN])
def delete_secret(project: Name, name: SecretName, db: Db) -> None:
    with db.write() as tx:
        secrets.remove(tx, project, name)


@router.post("/webhook-key", dependencies=[ADMIN])
def get_webhook_key(project: Name, db: Db, vault: TheVault, renew: bool = False) -> WebhookKey:
    """The key that the project's webhooks are signed with, for their receiver."""
    with db.write() as tx:
        releases.get(tx, project)
        return WebhookKey(key=secrets.webhook_key(tx, vault, project, renew=renew))


def _view(secret: Secret, vault: Vault) -> SecretView:
    readable = vault.decrypt(secret.ciphertext) is not None
    return SecretView(name=secret.name, set_at=secret.set_at, readable=readable)
