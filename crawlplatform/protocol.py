"""The messages that attempts and nodes exchange with the scheduler.

Deployed eggs carry their own copy of this file, so within a version a message may gain a field
with a default and nothing else may change. Every call is idempotent, because replies get lost.
"""

import sys
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer

from crawlplatform.addresses import Network
from crawlplatform.masking import mask_own, mask_url
from crawlplatform.rules.domain_rules import Rules

VERSION = 1
PREFIX = f"/protocol/v{VERSION}"

DEFAULT_BOT_NAME = "crawlplatform"

MB = 1024 * 1024
MAX_EGG_BYTES = 64 * MB
MAX_ITEM_BYTES = 4 * MB
MAX_BATCH_BYTES = MAX_ITEM_BYTES + 1  # an item and its newline
MAX_BATCH_ITEMS = 1000
MAX_LOG_CHUNK_BYTES = MB // 4
MAX_LOG_BYTES = 16 * MB
MAX_TEXT_LENGTH = 500
MAX_URL_LENGTH = 2100
MAX_REPORTED_FAILURES = 1000
MAX_SEEDS = 200
MAX_TASKS_HELD = 10_000
MAX_LOSSES_PER_TASK = 20
MAX_SCREENSHOT_BYTES = 8 * MB
INSTALL_SECONDS = 420  # for a release's libraries

MAX_CRASHES = 3  # of workers that held a request, before it is given up
FRONTIER_LOST = "frontier_lost"  # a close reason
SHUTTING_DOWN = "is shutting down"  # a node's problem
BLOCKED = "blocked"  # how the cause of a request that met a block page begins
NOT_ARCHIVED = "not in the archive"  # the cause of a request that a replay cannot answer


# Patterns here avoid \w, since compiling its Unicode ranges would slow each attempt's start.


def _storable(text: object, most: int = MAX_TEXT_LENGTH) -> object:
    if not isinstance(text, str):
        return text
    clean = mask_own(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return clean if len(clean) <= most else clean[: most - 1] + "…"


# Text from a spider or a site, cut to size and cleared of what a database would refuse.
ShortText = Annotated[str, BeforeValidator(lambda text: _storable(text))]
Url = Annotated[str, BeforeValidator(lambda url: _storable(mask_url(str(url)), MAX_URL_LENGTH))]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Binary = Annotated[
    bytes,
    BeforeValidator(lambda data: data.encode("latin-1") if isinstance(data, str) else data),
    PlainSerializer(lambda data: data.decode("latin-1")),
]


# An attempt needs few of these. A server's threads would race to build them.
class ProtocolModel(BaseModel, defer_build="crawlplatform.attempt" in sys.modules):
    pass


class Role(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    ADMIN = "admin"
    NODE = "node"

    def covers(self, needed: "Role") -> bool:
        return self in (needed, Role.ADMIN) or (self, needed) == (Role.SUBMIT, Role.READ)


class Launch(ProtocolModel):
    """What an attempt's process is told, through a pipe, when it starts."""

    urls: list[str] = []
    token: str = Field(default="", repr=False)
    attempt_id: str
    attempt_number: int
    job_id: str
    project: str
    spider: str
    args: dict[str, str]
    settings: dict[str, Any]
    planned_at: datetime | None
    heartbeat_seconds: float
    grace_seconds: float
    redis_url: str | None = Field(repr=False)
    rules: Rules
    bot_name: str
    on_frontier: bool
    user_agents: list[str]
    engine: str | None
    proxy: str | None
    screenshot: bool
    allow_networks: list[Network]
    batch_size: int
    """0 unless the job works from tasks."""
    idle_seconds: float
    """How long to wait for more tasks once there are none."""
    archive_url: str | None = Field(repr=False)
    record_to: str | None
    replay_from: str | None
    """These two are folders in the archive."""
    is_trial: bool
    secrets: dict[str, str] = Field(repr=False)

    @property
    def is_resumable(self) -> bool:
        return self.on_frontier or self.batch_size > 0


class Heartbeat(ProtocolModel):
    progress: Count
    """A number above 0 that changes for as long as the crawl is getting somewhere."""
    waiting: ShortText = ""
    """What holds the crawl up, if that is more than the ordinary wait for a domain's turn."""
    rules_revision: int = 0
    ignores_robots: bool = False


class HeartbeatReply(ProtocolModel):
    rules: Rules | None
    """None if the attempt's are current."""


class Outcome(StrEnum):
    """What became of one request."""

    USABLE = "usable"
    UNCOUNTED = "uncounted"
    DEAD_END = "dead_end"
    LOST = "lost"
    CALLBACK_ERROR = "callback_error"
    ITEM_ERROR = "item_error"

    @property
    def is_failure(self) -> bool:
        return self in (Outcome.LOST, Outcome.CALLBACK_ERROR, Outcome.ITEM_ERROR)


class WorkUnit(ProtocolModel):
    """A piece of work and its items, or one part of them if they are many."""

    id: str = Field(pattern=r"^[A-Za-z0-9_]{1,64}$")
    url: Url
    outcome: Outcome
    cause: ShortText = ""
    first: Count = 0
    items: list[str] = Field(default=[], max_length=MAX_BATCH_ITEMS)
    last: bool = True


class WorkUnits(ProtocolModel):
    units: list[WorkUnit] = Field(max_length=MAX_BATCH_ITEMS)


class Seeds(ProtocolModel):
    """Entries of a scrapy-redis list of start URLs."""

    entries: list[Binary] = Field(max_length=MAX_SEEDS)
    last: str = ""
    """In a reply, what to ask for the next page after."""


class TaskAssignment(ProtocolModel):
    position: Count
    key: str
    data: dict[str, Any] = {}
    domain: str = ""
    """Known beforehand only for a caller's URL."""
    turn: Count = 0
    """Counts the task's claims, so that a repeated result is not taken for that of the next."""
    suspect: bool = False
    """It may be what kills processes, so it is done alone."""


class TaskResult(ProtocolModel):
    position: Count
    turn: Count
    unit: WorkUnit
    """For one that has succeeded, its cause says what it lacks, if anything."""
    final: bool = False
    """Another try would fail in the same way."""
    losses: list[WorkUnit] = Field(default=[], max_length=MAX_LOSSES_PER_TASK)


Positions = Annotated[list[Count], Field(max_length=MAX_TASKS_HELD)]


class TaskExchange(ProtocolModel):
    results: list[TaskResult] = Field(default=[], max_length=MAX_BATCH_ITEMS)
    holding: Positions = []
    """Whatever else is claimed by the attempt was in a reply that got lost, and is sent again."""
    moving: Positions = []
    want: int = Field(default=0, ge=0, le=MAX_TASKS_HELD)
    avoid: list[ShortText] = Field(default=[], max_length=MAX_TASKS_HELD)
    """Domains of which it has enough."""
    idle: bool = False
    has_suspect: bool = False
    leaving: bool = False


class TaskReply(ProtocolModel):
    orders: list[TaskAssignment] = []
    withdrawn: list[int] = []
    queued: int = 0
    superseded: bool = False
    """New URLs go to another job, which may need this slot."""


class ErrorSummary(ProtocolModel):
    """How often one kind of thing went wrong, and its commonest cause."""

    count: Count = 0
    cause: ShortText = ""


class Report(ProtocolModel):
    """What a crawl saw. These are facts only: the scheduler draws the verdict."""

    close_reason: ShortText = ""
    boot_error: ShortText = ""
    start_error: ShortText = ""
    output_error: ShortText = ""
    budget: ShortText = ""
    ignores_robots: bool = False
    items: Count = 0
    usable_responses: Count = 0
    callbacks: Count = 0
    lost_requests: ErrorSummary = ErrorSummary()
    dead_ends: ErrorSummary = ErrorSummary()
    """Requests that gave no page without being a loss: a 404, or one that robots.txt forbids."""
    callback_errors: ErrorSummary = ErrorSummary()
    item_errors: ErrorSummary = ErrorSummary()


class Inspection(ProtocolModel):
    """What an egg turned out to hold, or the traceback of why it cannot be used."""

    protocol: int = VERSION
    spiders: list[str] = []
    resumable: list[str] = []
    """Those that work on a frontier unless their job says otherwise."""
    take_tasks: list[str] = []
    addons: dict[str, int] = {}
    runtime: str = ""
    """The version of its own copy of crawlplatform, if it has one."""
    pins: list[str] = []
    """What had to be installed for it, as name==version."""
    error: str = ""


class ReleaseRef(ProtocolModel):
    id: str = Field(pattern=r"^[A-Za-z0-9_]+$")
    project: str
    sha256: str
    requirements: list[str] = []
    pins: list[str] = []


class EggCheck(ProtocolModel):
    release: ReleaseRef
    secrets: dict[str, str] = Field(default={}, repr=False)
    """All of the project's, since its modules may read them as they are imported."""
    timeout_seconds: float


class Usage(ProtocolModel):
    """Of a whole machine. Sizes are in bytes, and the disk is that of the part's folder."""

    cpu_ratio: float = Field(ge=0, le=1)
    memory: Count
    memory_available: Count
    disk: Count
    disk_free: Count


class NodeStatus(ProtocolModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    url: str = Field(pattern=r"^https?://[!-~]{1,240}$")
    key: str = Field(pattern=r"^[A-Za-z0-9_-]{16,64}$", repr=False)
    """New at each start of the node. The scheduler presents it when it calls the node."""
    joining: bool
    slots: int = Field(ge=1, le=10_000)
    labels: list[str] = Field(max_length=100)
    reserved: dict[str, Count] = Field(default={}, max_length=100)
    """By label, the slots that only jobs with it may use."""
    attempts: list[str] = Field(max_length=10_000)
    problem: ShortText = ""
    archive_problem: ShortText = ""
    version: str = Field(default="", max_length=32)
    usage: Usage | None = None
    stock: dict[str, ShortText] = Field(default={}, max_length=10_000)
    """By release, why its libraries could not be installed, or nothing if they are."""


class ArchiveRef(ProtocolModel):
    url: str = Field(repr=False)
    mark: str


class NodeOrders(ProtocolModel):
    releases: list[ReleaseRef]
    """The active release of each project."""
    stop: list[str]
    """Those of the node's attempts that should no longer be running."""
    archive: ArchiveRef | None = None


class AttemptClaim(ProtocolModel):
    node_id: str = Field(pattern=r"^[A-Za-z0-9_]{1,32}$")
    node_key: str = Field(repr=False)
    token: str = Field(min_length=16, repr=False)
    """Chosen by the node, so that a repeated claim can be told from a rival one."""


class ClaimReply(ProtocolModel):
    launch: Launch
    release: ReleaseRef
    memory_bytes: int
    obstacle: str = ""
    """Why the attempt cannot start."""


class ProcessInfo(ProtocolModel):
    pid: int = Field(ge=1, lt=2**31)
    warning: ShortText = ""


class StopReason(StrEnum):
    """Why a node ended an attempt of its own accord."""

    CANNOT_START = "cannot_start"
    MEMORY = "memory"
    RECYCLED = "recycled"
    NODE_STOPPED = "node_stopped"


class Exit(ProtocolModel):
    code: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    signal: Annotated[str, Field(pattern=r"^[A-Za-z0-9_+]{1,16}$")] | None = None
    cpu_seconds: float = Field(default=0, ge=0, allow_inf_nan=False)
    peak_memory: Count = 0
    intervention: StopReason | None = None
    detail: ShortText = ""
