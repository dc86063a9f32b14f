"""Deploys an egg: a node checks it, and only then does it become the active release."""

import logging
from contextlib import suppress
from datetime import timedelta

from crawlplatform import protocol
from crawlplatform.client import Client
from crawlplatform.errors import CrawlError, InvalidError, UnavailableError
from crawlplatform.protocol import INSTALL_SECONDS, EggCheck, Inspection
from scheduler.policy.eggs import check_egg, requirements_of
from scheduler.policy.specs import check_spider_name
from scheduler.store.auth import secrets
from scheduler.store.cluster import nodes
from scheduler.store.database import Database
from scheduler.store.releases import releases
from scheduler.store.tables import Node, Release
from scheduler.vault import Vault

logger = logging.getLogger(__name__)

NODES_TO_TRY = 3
FETCH_SECONDS = 30


def deploy(
    db: Database,
    vault: Vault,
    project: str,
    version: str,
    egg: bytes,
    timeout: timedelta,
    *,
    candidate: bool,
) -> Release:
    check_egg(egg)
    requirements = requirements_of(egg)
    with db.write() as tx:
        # Try the nodes that are fit to take jobs first.
        candidates = sorted(
            nodes.list_alive(tx), key=lambda node: bool(nodes.unavailable_reason(tx, node))
        )
        if not candidates:
            raise UnavailableError("no node is alive to check the egg; start one and deploy again")
        release = releases.stage(tx, project, version, egg, requirements)
        values = secrets.all_readable(tx, vault, project)
    request = EggCheck(
        release=releases.reference(release), secrets=values, timeout_seconds=timeout.total_seconds()
    )
    try:
        inspection = _inspect(request, candidates[:NODES_TO_TRY])
        _require_deployable(inspection)
    except BaseException:
        with suppress(CrawlError), db.write() as tx:  # if this fails, retention removes it
            releases.discard(tx, release.id)
        raise
    with db.write() as tx:
        return releases.accept(tx, release.id, inspection, candidate=candidate)


def _inspect(request: EggCheck, candidates: list[Node]) -> Inspection:
    seconds = request.timeout_seconds + (INSTALL_SECONDS if request.release.requirements else 0)
    for node in candidates:
        client = Client([node.url], node.key, timeout=seconds + FETCH_SECONDS)
        try:
            return Inspection.model_validate(client.call("POST", "/checkegg.json", request))
        except CrawlError as error:
            problem = f"{node.name} could not check the egg: {error}"
            logger.warning("%s", problem)
    raise UnavailableError(problem)


def _require_deployable(inspection: Inspection) -> None:
    if inspection.error:
        raise InvalidError(
            f"egg: it was refused, and the active release stays.\n{inspection.error}"
        )
    if inspection.protocol != protocol.VERSION:
        raise InvalidError(
            f"egg: its copy of crawlplatform speaks protocol {inspection.protocol}, and this "
            f"scheduler speaks {protocol.VERSION}; upgrade the scheduler first"
        )
    if not inspection.spiders:
        raise InvalidError(
            "egg: it has no spider; check SPIDER_MODULES, and that setup.py includes that package"
        )
    try:
        for name in inspection.spiders:
            check_spider_name(name)
    except ValueError as error:
        raise InvalidError(f"egg: the spider name {error}") from None
