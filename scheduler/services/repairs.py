"""Starting, showing, applying and undoing repairs."""

import ast
import io
import zipfile
from datetime import datetime
from itertools import islice

from pydantic import BaseModel

from crawlplatform.errors import NotFoundError
from crawlplatform.protocol import Replacement, Role
from crawlplatform.repair.findings import BrokenSelector
from crawlplatform.repair.sources import ENDING
from scheduler.policy.repairs import describe_evidence
from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import RepairState
from scheduler.services import reruns
from scheduler.services.auth import Caller
from scheduler.services.job_views import JobView, view_job
from scheduler.services.views import from_row
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.releases import releases
from scheduler.store.repairs import repair_starts, repairs
from scheduler.store.results import series
from scheduler.store.tables import Job, Release, Repair

MAX_NOTICES = 20
MAX_SOURCE_BYTES = 2**21


class RepairView(BaseModel):
    id: str
    """Also the id of the job that works it out."""
    schedule: str | None
    failed_job: str
    good_job: str
    state: RepairState
    message: str
    verified: bool
    selectors: list[BrokenSelector]
    diff: str
    """For `git apply`, in the folder that has the project's scrapy.cfg."""
    evidence: list[str]
    applied: bool
    """Whether the schedule runs on it now. A deploy ends that, as undoing it does."""
    applied_at: datetime | None
    applied_by: str | None
    """The name of a token. It is null if the repair was applied by `repair = "apply"`."""
    undone_at: datetime | None
    obstacle: str
    """Why it cannot be applied."""


def start(db: Database, role: Role, job_id: str) -> JobView:
    with db.write() as tx:
        job = jobs.get(tx, job_id, lock=True)
        earlier, repair = job.proposed_repair_id, repair_starts.start(tx, job)
        if repair.id != earlier:  # a refusal rolls the transaction back
            reruns.check_rerun(tx, replays.preview(tx, job), role)
        return view_job(tx, jobs.get(tx, repair.id))


def of_job(db: Database, job_id: str) -> RepairView:
    with db.read() as tx:
        return _view(tx, _get(tx, job_id))


def of_schedule(db: Database, name: str) -> RepairView:
    with db.read() as tx:
        if repair := repairs.newest(tx, series.require_for_schedule(tx, name)):
            return _view(tx, repair)
    raise NotFoundError(f"{name} has had no repair")


def proposed_for(tx: Transaction, job: Job | None) -> RepairView | None:
    repair = repairs.find(tx, job.proposed_repair_id) if job else None
    return _view(tx, repair) if repair else None


def current(
    tx: Transaction, name: str, spec: ScheduleSpec, record: ScheduleHealth
) -> RepairView | None:
    """Return the repair for a schedule's present failure, or else the one that it runs on."""
    last = tx.find(Job, Job.id == record.last.job) if record.failures and record.last else None
    if proposed := proposed_for(tx, last):
        return proposed
    release, own = releases.find_active(tx, spec.project), series.for_schedule(name)
    repair = repairs.applied_to(tx, own, release.id, tx.now) if release else None
    return _view(tx, repair) if repair else None


def apply(db: Database, caller: Caller, job_id: str) -> RepairView:
    with db.write() as tx:
        repairs.apply(tx, repair := _get(tx, job_id, lock=True), caller.name)
        return _view(tx, repair)


def undo(db: Database, job_id: str) -> RepairView:
    with db.write() as tx:
        repairs.undo(tx, repair := _get(tx, job_id, lock=True))
        return _view(tx, repair)


def notices_for_deploy(db: Database, previous: Release | None, egg: bytes) -> list[str]:
    """Say which applied repairs a new release ends although it still has their old selectors."""
    with db.read() as tx:
        applied = repairs.applied_on(tx, previous) if previous else []
        replaced = [(r, each) for r in applied for each in r.findings.selectors if each.new]
    with zipfile.ZipFile(io.BytesIO(egg)) as files:
        notices = (_notice(files, repair, selector) for repair, selector in replaced)
        return list(islice(filter(None, notices), MAX_NOTICES))


def _notice(egg: zipfile.ZipFile, repair: Repair, selector: BrokenSelector) -> str:
    if not selector.is_in_diff:
        return (
            f"This release ends a repair of {repair.schedule}, which replaced {selector.old!r} by "
            f"{selector.new!r}. The source does not have that selector: see that it has changed."
        )
    if not _still_has(egg, selector):
        return ""
    return (
        f"{selector.file} still has the selector {selector.old!r}, which a repair of "
        f"{repair.schedule} replaced by {selector.new!r}. This release ends that repair; "
        f"`crawlctl repair {repair.id} --diff | git apply` puts it into the source."
    )


def _still_has(egg: zipfile.ZipFile, replacement: Replacement) -> bool:
    """The old selector may rightly be used elsewhere in a file that also has the new one."""
    try:
        with egg.open(replacement.file) as file:
            nodes = ast.walk(ast.parse(file.read(MAX_SOURCE_BYTES)))
    except (KeyError, SyntaxError, ValueError, RecursionError):
        return False
    literals = {node.value for node in nodes if isinstance(node, ast.Constant)}
    old, new = ({text, ENDING.sub("", text)} for text in (replacement.old, replacement.new or ""))
    return bool(literals & old and not literals & new)


def _get(tx: Transaction, job_id: str, *, lock: bool = False) -> Repair:
    """An applied repair is found by its own id even after its job has expired."""
    return repairs.find(tx, job_id, lock=lock) or repairs.of_job(
        tx, jobs.get(tx, job_id), lock=lock
    )


def _view(tx: Transaction, repair: Repair) -> RepairView:
    findings = repair.findings
    return from_row(
        RepairView,
        repair,
        message=repair.message or "The repair is being worked out.",
        verified=repair.state == RepairState.VERIFIED,
        selectors=findings.selectors,
        diff=findings.diff,
        evidence=describe_evidence(findings),
        applied=repair.is_applied and repairs.is_for_active_release(tx, repair),
        obstacle=repairs.why_not_applicable(tx, repair),
    )
