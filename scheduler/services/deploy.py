"""Deploys an egg: a node checks it, and only then does it become the active release."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from packaging.requirements import Requirement
from pydantic import BaseModel

from crawlplatform import protocol
from crawlplatform.client import Client
from crawlplatform.errors import CrawlError, InvalidError, UnavailableError
from crawlplatform.protocol import INSTALL_SECONDS, EggCheck, Inspection
from scheduler.policy.eggs import EggMetadata, check_egg, read_metadata
from scheduler.policy.liveness import MAX_NODE_SILENCE
from scheduler.policy.missing_code import explain_missing
from scheduler.policy.pins import SET_ASIDE, describe_changes, pin_of_url, python_notices
from scheduler.policy.scaling import DEPLOY_WAIT
from scheduler.policy.spec_types import check_spider_name
from scheduler.services import repairs
from scheduler.store.auth import secrets
from scheduler.store.cluster import nodes, pools
from scheduler.store.database import Database, Transaction
from scheduler.store.releases import releases
from scheduler.store.tables import Node, Release
from scheduler.vault import Vault

logger = logging.getLogger(__name__)

NO_NODE = "no node is alive to check the egg; start one and deploy again"
NODES_TO_TRY = 3
FETCH_SECONDS = 30
FILES_IMPORTED_A_SECOND = 50  # on a slow or busy node; some projects have thousands of spiders


class DeployOptions(BaseModel):
    candidate: bool = False
    """Do not activate the release, so that it can be verified first."""
    upgrade: bool = False
    """Choose the libraries' versions afresh, and do not keep those of the active release."""
    strict_pins: bool = False
    """Refuse the release if one of its pins would be set aside."""


@dataclass(frozen=True)
class Deployed:
    release: Release
    library_changes: list[str]
    """How its libraries differ from those of the release that was active."""


def deploy(
    db: Database,
    vault: Vault,
    project: str,
    version: str,
    egg: bytes,
    timeout: timedelta,
    options: DeployOptions,
) -> Deployed:
    check_egg(egg)
    about = read_metadata(egg)
    with db.read() as tx:
        previous = releases.find_active(tx, project)
        if not (nodes.list_alive(tx) or _is_node_expected(tx)):
            raise UnavailableError(NO_NODE)
        values = secrets.all_readable(tx, vault, project)
    release = releases.stage(db, project, version, egg, about.requirements, about.locked)
    pins, preferred = _versions_to_use(about, None if options.upgrade else previous)
    request = EggCheck(
        release=releases.reference(release).model_copy(update={"pins": pins}),
        preferred=preferred,
        locked=about.locked,
        secrets=values,
        timeout_seconds=timeout.total_seconds() + about.python_files // FILES_IMPORTED_A_SECOND,
    )
    try:
        inspection, alive = _inspect_when_possible(db, request, previous)
        _require_deployable(inspection, options)
    except BaseException:
        with suppress(CrawlError), db.write() as tx:  # if this fails, retention removes it
            releases.discard(tx, release.id)
        raise
    notices = [
        *(f"{each} {SET_ASIDE}" for each in inspection.set_aside),
        *python_notices(about.requires_python, (node.python for node in alive if node.python)),
        *about.notices,
        *repairs.notices_for_deploy(db, previous, egg),
    ]
    with db.write() as tx:
        release = releases.accept(tx, release.id, inspection, notices, candidate=options.candidate)
    return Deployed(release, describe_changes(previous.pins, release.pins) if previous else [])


def _inspect_when_possible(
    db: Database, request: EggCheck, previous: Release | None
) -> tuple[Inspection, list[Node]]:
    """A release that awaits its check counts as a wanted slot, so a scaler starts a node for it."""
    deadline = time.monotonic() + DEPLOY_WAIT.total_seconds()
    while True:
        with db.read() as tx:
            alive = [n for n in _nodes_by_preference(tx, previous) if not nodes.is_departing(tx, n)]
            may_wait = _is_node_expected(tx) and all(node.ephemeral for node in alive)
        try:
            return _inspect(request, alive[:NODES_TO_TRY]), alive
        except UnavailableError:  # an ephemeral node may have just gone
            if not may_wait or time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def _is_node_expected(tx: Transaction) -> bool:
    """Reading a large upload can itself keep a node's reports from arriving for a while."""
    recent = (node for node in nodes.list_all(tx) if tx.now - node.seen_at < 3 * MAX_NODE_SILENCE)
    return pools.is_scaled(tx) or any(node.problem != protocol.SHUTTING_DOWN for node in recent)


def _nodes_by_preference(tx: Transaction, previous: Release | None) -> list[Node]:
    """List the live nodes, starting with those that are most likely to check an egg well."""

    def drawbacks(node: Node) -> tuple[bool, ...]:
        return (
            node.python is None,  # version 0.1.0, which cannot set a pin aside
            bool(nodes.unavailable_reason(tx, node)),
            previous is not None and previous.id in node.missing_libraries,
        )

    return sorted(nodes.list_alive(tx), key=drawbacks)


def _versions_to_use(about: EggMetadata, previous: Release | None) -> tuple[list[str], list[str]]:
    """Return the versions that the new release must have, and those that it should keep."""
    if previous is None:
        return about.locked, []
    asked_before = (sorted(previous.requirements), previous.locked or [])
    if asked_before == (about.requirements, about.locked):
        return previous.pins, []
    unchanged = {*previous.requirements} & {*about.requirements}
    commits = filter(None, (pin_of_url(Requirement(each), previous.pins) for each in unchanged))
    return [*about.locked, *commits], previous.pins


def _inspect(request: EggCheck, candidates: list[Node]) -> Inspection:
    seconds = request.timeout_seconds + (INSTALL_SECONDS if request.release.requirements else 0)
    problem = NO_NODE
    for node in candidates:
        client = Client([node.url], node.key, timeout=seconds + FETCH_SECONDS)
        try:
            return Inspection.model_validate(client.call("POST", "/checkegg.json", request))
        except CrawlError as error:
            problem = f"{node.name} could not check the egg: {error}"
            logger.warning("%s", problem)
    raise UnavailableError(problem)


def _require_deployable(inspection: Inspection, options: DeployOptions) -> None:
    refused = "egg: it was refused, and the active release stays."
    if inspection.error or (options.strict_pins and inspection.set_aside):
        # A pin that was set aside may well be the cause of an error.
        cause = explain_missing(inspection.error.rpartition("\n")[2])
        lines = [refused, *inspection.set_aside, inspection.error, cause]
        raise InvalidError("\n".join(filter(None, lines)))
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
