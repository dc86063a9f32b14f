"""The messages that attempts and nodes exchange with the scheduler.

Deployed eggs carry their own copy of this file. So within a protocol version, the only allowed
change is a new field with a default. Every call is idempotent, because replies can get lost.
"""

import sys
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat, PlainSerializer

from crawlplatform.addresses import Network
from crawlplatform.file_names import require_safe_name
from crawlplatform.masking import mask_job_secrets, mask_url
from crawlplatform.rules.domain_rules import Rules
from crawlplatform.truncation import truncate
from crawlplatform.versions import Since

VERSION = 1
PREFIX = f"/protocol/v{VERSION}"

DEFAULT_BOT_NAME = "crawlplatform"

MB = 1024 * 1024
DEFAULT_MEMORY_BYTES = 1536 * MB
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
MAX_STATS = 500
MAX_WARNINGS = 20
MAX_SELECTOR_LENGTH = 1000
MAX_FILES = 50_000  # for each job
MAX_BUNDLE_FILES = 200
BUNDLE_PART_BYTES = 4 * MB
INSTALL_SECONDS = 420  # the time limit for installing a release's dependencies

# A request runs by itself once this many workers have crashed holding it. It gets two such runs,
# so that one unrelated crash does not lose it.
SUSPECT_CRASHES = 2
MAX_CRASHES = SUSPECT_CRASHES + 2
FRONTIER_LOST = "frontier_lost"  # a close reason
SHUTTING_DOWN = "is shutting down"  # a value of NodeStatus.problem
BLOCKED = "blocked"  # the start of the cause, for a request that got a block page
NOT_ARCHIVED = "not in the archive"  # the cause, for a request that a replay cannot answer


# Patterns here avoid \w, since compiling its Unicode ranges would slow each attempt's start.


def _storable(text: object, max_length: int = MAX_TEXT_LENGTH) -> object:
    if not isinstance(text, str):
        return text
    clean = mask_job_secrets(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")
    return truncate(clean, max_length)


# Text from a spider or a site, truncated, without secrets or characters that a database rejects.
ShortText = Annotated[str, BeforeValidator(lambda text: _storable(text))]
Url = Annotated[str, BeforeValidator(lambda url: _storable(mask_url(str(url)), MAX_URL_LENGTH))]
SelectorText = Annotated[str, Field(max_length=MAX_SELECTOR_LENGTH)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Stats = Annotated[
    dict[ShortText, bool | int | FiniteFloat | ShortText | None], Field(max_length=MAX_STATS)
]
Binary = Annotated[
    bytes,
    BeforeValidator(lambda data: data.encode("latin-1") if isinstance(data, str) else data),
    PlainSerializer(lambda data: data.decode("latin-1")),
]


# An attempt uses few of the models, so it builds them lazily. A server's threads would race to.
class ProtocolModel(BaseModel, defer_build="crawlplatform.attempt" in sys.modules):
    pass


class Role(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    ADMIN = "admin"
    NODE = "node"

    def covers(self, needed: "Role") -> bool:
        return self in (needed, Role.ADMIN) or (self, needed) == (Role.SUBMIT, Role.READ)


class EarlierArchives(ProtocolModel):
    """The archives whose bodies a job may refer to, in place of storing them again."""

    folders: list[str]  # newest first
    oldest_body: datetime  # a body's job must have been created since then
    spread: timedelta  # each page adds its own share of this to ``oldest_body``


class Language(StrEnum):
    """The language of a selector. Each value is the name of parsel's method."""

    CSS = "css"
    XPATH = "xpath"


class Replacement(ProtocolModel):
    """A selector to run in place of one in the project's source."""

    language: Language
    old: SelectorText
    new: SelectorText | None
    """None if no replacement is safe."""
    file: ShortText
    line: Count
    """Where the old selector is written, or else where it is used. 0 stands for any line."""


class RepairOrder(ProtocolModel):
    """The last good job, with which a repair compares the job that it replays."""

    folders: list[str]  # in the archive
    planned_at: datetime | None
    replacements: list[Replacement]  # those that it ran on
    tasks: list[dict[str, Any]]  # its first tasks, each with a "key"
    key_fields: list[str]
    volatile: list[str]


class Launch(ProtocolModel):
    """The configuration that an attempt's process reads from a pipe when it starts."""

    urls: list[str] = []  # of the schedulers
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
    on_frontier: bool  # the job's requests are queued in Redis
    user_agents: list[str]
    engine: str | None
    proxy: str | None
    screenshot: bool
    allow_networks: list[Network]
    batch_size: int  # how many tasks to work on at once; 0 for a job without tasks
    idle_seconds: float  # how long to wait for more tasks once there are none
    archive_url: str | None = Field(repr=False)
    record_to: str | None  # a folder in the archive
    replay_from: str | None  # a folder in the archive
    replay_also: list[str] = []  # the folders of the jobs that retried that job's tasks
    earlier: EarlierArchives | None = None
    incremental: bool = False
    is_trial: bool  # the job verifies a new release, or works out a repair
    replacements: list[Replacement] = []
    repair: RepairOrder | None = None
    max_file_bytes: int | None = None
    """The total size of the files that the job may store. With None, it does not even list them."""
    memory_bytes: int = DEFAULT_MEMORY_BYTES  # the job's memory ceiling
    secrets: dict[str, str] = Field(repr=False)
    shadowed: dict[str, str | None] = Field(default={}, repr=False, exclude=True)
    """The node's own value of each variable that a secret has replaced. The runner adds this."""

    @property
    def is_resumable(self) -> bool:
        return self.on_frontier or self.batch_size > 0


class Heartbeat(ProtocolModel):
    progress: Count
    """A positive number that keeps changing while the crawl makes progress."""
    waiting: ShortText = ""
    """Why the crawl is stalled, unless it is only waiting for a domain's rate limit."""
    rules_revision: int = 0
    ignores_robots: bool = False
    is_rate_limited: bool | None = None
    """Whether a few domains' limits are what holds the crawl back. None until that is known."""
    stats: Stats | None = None  # None if the scheduler already has the latest


class HeartbeatReply(ProtocolModel):
    rules: Rules | None  # None if the attempt already has the current rules


class Outcome(StrEnum):
    """The result of one request."""

    USABLE = "usable"
    UNCOUNTED = "uncounted"  # neither a success nor a failure
    DEAD_END = "dead_end"  # no page, but no failure: a 404, or forbidden by robots.txt
    LOST = "lost"  # the page could not be fetched
    CALLBACK_ERROR = "callback_error"
    ITEM_ERROR = "item_error"

    @property
    def is_failure(self) -> bool:
        return self in (Outcome.LOST, Outcome.CALLBACK_ERROR, Outcome.ITEM_ERROR)


class WorkUnit(ProtocolModel):
    """The outcome and items of a request or a task. Many items are sent in several parts."""

    id: str = Field(pattern=r"^[A-Za-z0-9_]{1,64}$")
    url: Url
    outcome: Outcome
    cause: ShortText = ""
    first: Count = 0  # the index of this part's first item
    items: list[str] = Field(default=[], max_length=MAX_BATCH_ITEMS)
    last: bool = True  # this is the final part


class WorkUnits(ProtocolModel):
    units: list[WorkUnit] = Field(max_length=MAX_BATCH_ITEMS)


class Seeds(ProtocolModel):
    """Entries of a scrapy-redis list of start URLs."""

    entries: list[Binary] = Field(max_length=MAX_SEEDS)
    last: str = ""  # in a reply, the cursor for the next page


class TaskAssignment(ProtocolModel):
    position: Count
    key: str
    data: dict[str, Any] = {}
    domain: str = ""  # known in advance only for a URL from POST /crawl
    turn: Count = 0
    """The task's claim count, which keeps a resent result from being applied to a later try."""
    suspect: bool = False
    """The task may have crashed earlier attempts, so it must be run by itself."""


class TaskResult(ProtocolModel):
    position: Count
    turn: Count
    unit: WorkUnit
    """If the task succeeded only in part, the unit's cause says what is missing."""
    final: bool = False  # a retry would fail in the same way
    not_found: bool = False  # it succeeded with no page, because the site answered 404 or 410
    pages: Count | None = None  # the usable responses of its try
    losses: list[WorkUnit] = Field(default=[], max_length=MAX_LOSSES_PER_TASK)
    """The requests that failed, in a task that succeeded without them."""


Positions = Annotated[list[Count], Field(max_length=MAX_TASKS_HELD)]


class TaskExchange(ProtocolModel):
    results: list[TaskResult] = Field(default=[], max_length=MAX_BATCH_ITEMS)
    holding: Positions = []
    """The attempt's tasks. Any other that it has claimed was in a lost reply, and is resent."""
    moving: Positions = []  # the tasks that are making progress, whose timeouts start again
    want: int = Field(default=0, ge=0, le=MAX_TASKS_HELD)  # how many more tasks to claim
    avoid: list[ShortText] = Field(default=[], max_length=MAX_TASKS_HELD)
    """The domains for which the attempt already has enough tasks."""
    idle: bool = False  # none of its tasks is active, so the attempt may be given a suspect
    has_suspect: bool = False
    leaving: bool = False  # the attempt is about to exit, and gives its tasks back


class TaskReply(ProtocolModel):
    orders: list[TaskAssignment] = []  # the newly claimed tasks
    withdrawn: list[int] = []  # the positions of tasks that are no longer the attempt's
    queued: int = 0
    superseded: bool = False
    """New URLs from POST /crawl go to a newer job, which may need this attempt's slot."""


class FileProblem(StrEnum):
    """Why the archive does not have a file that a job wrote."""

    NO_ARCHIVE = "no_archive"
    OVER_LIMIT = "over_limit"
    NOT_UPLOADED = "not_uploaded"
    UNFINISHED = "unfinished"
    UNREADABLE = "unreadable"
    SHARED = "shared"
    PRIVATE = "private"


class BundledFile(ProtocolModel):
    name: Annotated[str, AfterValidator(require_safe_name)]
    size: int = Field(ge=0, lt=2**50)
    start: int = Field(default=0, ge=0, lt=2**50)  # where its content starts in the bundle
    problem: FileProblem | None = None  # why the bundle does not have its content


class FileBundle(ProtocolModel):
    """Files whose contents are joined and stored together, in parts of ``BUNDLE_PART_BYTES``.

    An attempt announces a bundle, uploads the parts, and sends the bundle again as ``uploaded``.
    """

    number: Count
    files: list[BundledFile] = Field(max_length=MAX_BUNDLE_FILES)
    uploaded: bool = False


class BundleReply(ProtocolModel):
    wanted: Count  # how many bytes to upload, from the start of the bundle
    room: Count  # how many more bytes the job may store after those


class ErrorSummary(ProtocolModel):
    """How often one kind of error happened, and its commonest cause."""

    count: Count = 0
    cause: ShortText = ""


class Report(ProtocolModel):
    """The facts about a finished crawl. The scheduler decides the verdict from them."""

    close_reason: ShortText = ""
    boot_error: ShortText = ""  # the crawl could not be set up
    start_error: ShortText = ""  # start() or a spider_opened handler raised
    output_error: ShortText = ""  # a feed could not be written, or closing the crawl failed
    budget: ShortText = ""  # the limit that ended the crawl, such as "max_pages = 100"
    ignores_robots: bool = False
    items: Count = 0
    usable_responses: Count = 0
    callbacks: Count = 0
    lost_requests: ErrorSummary = ErrorSummary()
    dead_ends: ErrorSummary = ErrorSummary()  # see Outcome.DEAD_END
    callback_errors: ErrorSummary = ErrorSummary()
    item_errors: ErrorSummary = ErrorSummary()
    bad_arguments: Annotated[bool, Since("0.2.0")] = False
    """The job's arguments caused the ``boot_error``."""
    load_error: Annotated[ShortText, Since("0.2.0")] = ""
    """The first error in the log that was caused by a missing module or file."""
    disabled_component: Annotated[ShortText, Since("0.2.0")] = ""
    """Scrapy's explanation for a component that it turned off because a library is missing."""


class FinalReport(Report):
    """A report as an attempt sends it, with the parts that the scheduler stores separately."""

    stats: Stats = {}
    warnings: list[ShortText] = Field(default=[], max_length=MAX_WARNINGS)


class ProjectSettings(ProtocolModel):
    """What the scheduler needs to know in order to tell that a job's setting will be ignored."""

    names: Annotated[list[str], Since("0.2.0")] = []
    """Scrapy's settings, and those that the project or one of its spiders defines."""
    limits: Annotated[dict[str, str], Since("0.2.0")] = {}
    """The project's value for each of ``job_limits.LIMITS``, if it is known."""
    spider_limits: Annotated[dict[str, dict[str, str]], Since("0.2.0")] = {}
    """By spider, the limits that differ from the project's."""


class Inspection(ProtocolModel):
    """What an egg contains, or the traceback that explains why it cannot be used."""

    protocol: int = VERSION
    spiders: list[str] = []
    resumable: list[str] = []  # the spiders that use a frontier by default
    take_tasks: list[str] = []  # the spiders that accept tasks
    addons: dict[str, int] = {}
    settings: ProjectSettings | None = None
    runtime: str = ""  # the version of the egg's own copy of crawlplatform, if it has one
    pins: list[str] = []  # the dependencies that were installed for the egg, as name==version
    set_aside: list[str] = []  # a notice for each pin that the platform's own version replaces
    error: str = ""


class ReleaseRef(ProtocolModel):
    id: str = Field(pattern=r"^[A-Za-z0-9_]+$")
    project: str
    sha256: str
    requirements: list[str] = []
    pins: list[str] = []


class EggCheck(ProtocolModel):
    release: ReleaseRef
    """Its ``pins`` are the versions that must be used, if those libraries are needed."""
    preferred: list[str] = []  # the versions to keep, as far as the requirements allow
    locked: list[str] = []  # all of the versions in the project's lock file
    secrets: dict[str, str] = Field(default={}, repr=False)
    """All of the project's secrets, since its modules may read them on import."""
    timeout_seconds: float


class Usage(ProtocolModel):
    """A whole machine's resource usage, in bytes. The disk is the one with the service's folder."""

    cpu_ratio: float = Field(ge=0, le=1)
    memory: Count
    memory_available: Count
    disk: Count
    disk_free: Count


class NodeStatus(ProtocolModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    url: str = Field(pattern=r"^https?://[!-~]{1,240}$")
    key: str = Field(pattern=r"^[A-Za-z0-9_-]{16,64}$", repr=False)
    """A secret that is new at each start of the node. The scheduler sends it to call the node."""
    joining: bool  # the scheduler has not yet accepted this node since it started
    slots: int = Field(ge=1, le=10_000)
    labels: list[str] = Field(max_length=100)
    reserved: dict[str, Count] = Field(default={}, max_length=100)
    """For each label, the number of slots that only jobs with that label may use."""
    attempts: list[str] = Field(max_length=10_000)
    problem: ShortText = ""
    archive_problem: ShortText = ""
    ephemeral: bool = False
    is_last: bool = False  # the node's process is about to exit
    version: str = Field(default="", max_length=32)
    python: str = Field(default="", max_length=32)
    usage: Usage | None = None
    stock: dict[str, ShortText] = Field(default={}, max_length=10_000)
    """For each release, why its dependencies could not be installed; empty once they are."""


class ArchiveRef(ProtocolModel):
    url: str = Field(repr=False)
    mark: str  # the content of the archive folder's marker file; empty for a bucket


class NodeOrders(ProtocolModel):
    releases: list[ReleaseRef]  # the active release of each project
    stop: list[str]  # the node's attempts that should no longer be running
    archive: ArchiveRef | None = None
    report_seconds: float = Field(default=1, gt=0, le=60)  # until the node's next report


class AttemptClaim(ProtocolModel):
    node_id: str = Field(pattern=r"^[A-Za-z0-9_]{1,32}$")
    node_key: str = Field(repr=False)
    token: str = Field(min_length=16, repr=False)
    """The node chooses it, so that the scheduler can tell a repeated claim from a competing one."""


class ClaimReply(ProtocolModel):
    launch: Launch
    release: ReleaseRef
    memory_bytes: int
    obstacle: str = ""  # why the attempt cannot start, if it cannot


class ProcessInfo(ProtocolModel):
    pid: int = Field(ge=1, lt=2**31)
    warning: ShortText = ""


class StopReason(StrEnum):
    """Why a node stopped an attempt without being told to."""

    CANNOT_START = "cannot_start"
    MEMORY = "memory"
    RECYCLED = "recycled"
    NODE_STOPPED = "node_stopped"


class Exit(ProtocolModel):
    code: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    signal: Annotated[str, Field(pattern=r"^[A-Za-z0-9_+]{1,16}$")] | None = None
    cpu_seconds: float = Field(default=0, ge=0, allow_inf_nan=False)
    peak_memory: Count = 0
    intervention: StopReason | None = None  # set if the node itself stopped the attempt
    detail: ShortText = ""
