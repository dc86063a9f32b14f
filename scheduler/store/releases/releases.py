"""Projects and their releases. A release's egg never changes."""

import hashlib
import secrets
from collections.abc import Sequence
from difflib import get_close_matches

from sqlalchemy import Select, delete, insert, select

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import MB, Inspection, ReleaseRef
from scheduler.policy.pins import SET_ASIDE
from scheduler.policy.states import ACTIVE, State
from scheduler.store import batches
from scheduler.store.columns import Unindexed
from scheduler.store.database import Database, Transaction
from scheduler.store.schedules import search
from scheduler.store.tables import EggPart, Job, Project, Release

PART_BYTES = MB
PARTS_PER_BATCH = batches.BYTES_PER_BATCH // PART_BYTES


def stage(
    db: Database,
    project: str,
    version: str,
    egg: bytes,
    requirements: Sequence[str] = (),
    locked: Sequence[str] = (),
) -> Release:
    """Store an egg where a node can fetch it for checking."""
    release = Release(
        id=secrets.token_hex(8),
        project=project,
        version=version,
        sha256=hashlib.sha256(egg).hexdigest(),
        size=len(egg),
        spiders=[],
        resumable=[],
        requirements=list(requirements),
        locked=list(locked),
        checked=False,
    )
    with db.write() as tx:
        release.created_at = tx.now
        tx.add(release)
    for starts in batches.split(range(0, len(egg), PART_BYTES), PARTS_PER_BATCH):
        with db.write() as tx:
            for start in starts:
                part = {"position": start, "data": egg[start : start + PART_BYTES]}
                tx.execute(insert(EggPart), part | {"release_id": release.id})
    return release


def accept(
    tx: Transaction,
    release_id: str,
    inspection: Inspection,
    notices: Sequence[str] = (),
    *,
    candidate: bool = False,
) -> Release:
    release = tx.lock(Release, Release.id == release_id)
    if release is None:
        raise ConflictError("the release was removed while it was being checked; deploy it again")
    release.spiders, release.resumable = inspection.spiders, inspection.resumable
    release.take_tasks, release.checked = inspection.take_tasks, True
    release.addons, release.runtime = inspection.addons, inspection.runtime[:64]
    release.settings = inspection.settings
    release.pins, release.notices, release.candidate = inspection.pins, list(notices), True
    return release if candidate else activate(tx, release)


def activate(tx: Transaction, release: Release) -> Release:
    release.candidate = False
    tx.merge(Project(name=release.project, release_id=release.id))
    return release


def discard(tx: Transaction, release_id: str) -> None:
    """Delete a release. The retention loop deletes its egg, with ``delete_unused_parts``."""
    tx.execute(delete(Release).where(Release.id == release_id))


def delete_unused_parts(tx: Transaction) -> int:
    unused = select(EggPart.release_id).where(EggPart.release_id.not_in(select(Release.id)))
    if (release_id := tx.scalar(unused.limit(1))) is None:
        return 0
    of_egg = EggPart.release_id == release_id
    return batches.delete_some(tx, EggPart.position, of_egg, limit=PARTS_PER_BATCH)


def read_egg(tx: Transaction, release_id: str) -> bytes:
    parts = select(EggPart.data).where(EggPart.release_id == Release.id, Release.id == release_id)
    if data := b"".join(tx.scalars(parts.order_by(EggPart.position))):
        return data
    raise NotFoundError(f"there is no release {release_id!r}")


def reference(release: Release) -> ReleaseRef:
    return ReleaseRef.model_validate(release, from_attributes=True)


def list_active(tx: Transaction) -> Sequence[Release]:
    return tx.scalars(_active().order_by(Project.name)).all()


def find_active(tx: Transaction, project: str) -> Release | None:
    return tx.scalar(_active().where(Project.name == project))


def history(tx: Transaction, project: str) -> Sequence[Release]:
    """A project's releases, newest first."""
    query = select(Release).where(Release.project == project, Release.checked, ~Release.candidate)
    return tx.scalars(query.order_by(Release.number.desc())).all()


def get(tx: Transaction, project: str, version: str | None = None) -> Release:
    """The active release, or the newest that has the given version or id."""
    if (active := find_active(tx, project)) is None:
        names = [release.project for release in list_active(tx)]
        raise NotFoundError(f"project: {project!r} is not deployed; {_hint(project, names)}")
    if version is None:
        return active
    releases = history(tx, project)
    for release in releases:
        if version in (release.version, release.id):
            return release
    hint = _hint(version, [release.version for release in releases])
    raise NotFoundError(f"version: {project} has no version {version!r}; {hint}")


def get_with_spider(
    tx: Transaction, project: str, spider: str, version: str | None = None
) -> Release:
    require_spider(release := get_for_spec(tx, project, version), spider)
    return release


def get_for_spec(tx: Transaction, project: str, version: str | None = None) -> Release:
    """Like ``get``, but a missing release is the fault of the spec that names it."""
    try:
        return get(tx, project, version)
    except NotFoundError as error:
        raise InvalidError(str(error)) from None


def require_spider(release: Release, spider: str) -> None:
    if spider not in release.spiders:
        raise InvalidError(
            f"spider: version {release.version} of {release.project} has no spider {spider!r}; "
            + _hint(spider, release.spiders)
        )


def roll_back(tx: Transaction, project: str, version: str | None = None) -> Release:
    """Activate the given version, or the one that was deployed before the active one."""
    tx.lock(Project, Project.name == project)
    target = get(tx, project, version)
    if version is None:
        earlier = [release for release in history(tx, project) if release.number < target.number]
        if not earlier:
            raise ConflictError(f"{project} has no release older than {target.version}")
        target = earlier[0]
    tx.merge(Project(name=project, release_id=target.id))
    return target


def remove(tx: Transaction, project: str, version: str | None = None) -> None:
    """Delete one version, or the whole project."""
    tx.lock(Project, Project.name == project)
    active, chosen, releases = get(tx, project), get(tx, project, version), history(tx, project)
    for release in releases if version is None else [chosen]:
        if in_use(tx, release.id):
            raise ConflictError(f"a job is using version {release.version}; cancel it, or wait")
        discard(tx, release.id)
    if not (remaining := history(tx, project)):
        _refuse_if_scheduled(tx, project)
        tx.execute(delete(Project).where(Project.name == project))
    elif chosen.id == active.id:
        tx.merge(Project(name=project, release_id=remaining[0].id))


def in_use(tx: Transaction, release_id: str) -> bool:
    return tx.find(Job, Job.state.in_(ACTIVE), Unindexed(Job.release_id) == release_id) is not None


def has_unproven_pins(tx: Transaction, job: Job) -> bool:
    """Whether the job's release has pins set aside, and its spider has never succeeded in it."""
    notices = tx.scalar(select(Release.notices).where(Release.id == job.release_id)) or []
    same_code = (Job.release_id == job.release_id, Job.spider == job.spider)
    return any(each.endswith(SET_ASIDE) for each in notices) and not tx.find(
        Job, *same_code, Job.state == State.SUCCEEDED
    )


def _refuse_if_scheduled(tx: Transaction, project: str) -> None:
    for schedule in search.mentioning(tx, project):
        if schedule.spec.project == project:
            raise ConflictError(f"the schedule {schedule.name} runs {project}; remove it first")


def _active() -> Select[Release]:
    return select(Release).join(Project, Project.release_id == Release.id)


def _hint(wanted: str, known: list[str]) -> str:
    if close := get_close_matches(wanted, known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of {', '.join(known[:20])}" if known else "deploy it with `crawlctl deploy`"
