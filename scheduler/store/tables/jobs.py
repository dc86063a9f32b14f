"""Tables for jobs, their attempts and their start URLs."""

from datetime import datetime

from sqlalchemy import JSON, Index, String, Text, false, true
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.archive.filenames import folder_name
from crawlplatform.protocol import Exit, Report, Stats
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.job_files import FileTotals
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Completeness, Reason, State, TaskScope
from scheduler.policy.task_counts import TaskCounts
from scheduler.store.columns import (
    TABLE_OPTIONS,
    Serial,
    format_timestamp,
)
from scheduler.store.tables.base import Row

TASK_RETRY_PREFIX = "tasks of:"  # of a series, before a job's id


def times_as_text(as_of: datetime, fetched_at: datetime | None) -> dict[str, str]:
    times = {"as_of": format_timestamp(as_of)}
    return times | {"fetched_at": format_timestamp(fetched_at)} if fetched_at else times


class Job(Row):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "state", "labels", "priority"),
        Index(None, "state", "number"),
        Index(None, "schedule", "number"),
        Index(None, "project", "number"),
        Index(None, "spider", "number"),
        Index(None, "series", "as_of"),
        Index(None, "created_at"),
        Index(None, "has_log", "finished_at"),
        Index(None, "has_archive", "finished_at"),
        Index(None, "expired", "finished_at"),
        Index(None, "awaits_compaction", "finished_at"),
        Index(None, "item_series", "run"),
        Index(None, "series", "reuses_since"),
        {**TABLE_OPTIONS, "sqlite_autoincrement": True},
    )

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    spec: Mapped[JobSpec]
    project: Mapped[str]
    spider: Mapped[str] = mapped_column(String(128))
    priority: Mapped[int]
    labels: Mapped[str] = mapped_column(String(512))
    """The labels that its node needs, joined by commas so that SQL can group jobs by them."""
    release_id: Mapped[str | None] = mapped_column(index=True)
    version: Mapped[str | None] = mapped_column(String(128))
    schedule: Mapped[str | None]
    active_schedule: Mapped[str | None] = mapped_column("live_schedule", unique=True)
    """The schedule's name while the job is active. It is unique, so there is only one such job."""
    planned_at: Mapped[datetime | None]
    series: Mapped[str] = mapped_column(String(80))
    """Shared by a schedule's jobs, by the retries of a job's tasks, or else by like jobs."""
    as_of: Mapped[datetime]
    """The time that its data stands for: when it, or the job that it replays, was due."""
    replay_of: Mapped[str | None] = mapped_column(index=True)
    """The job whose archive it reads."""
    is_verification: Mapped[bool] = mapped_column("is_trial", default=False)
    """It is a replay that verifies a release or a repair. Its items are used for nothing else."""
    repair_id: Mapped[str | None]
    """The applied repair whose selectors it runs on."""
    proposed_repair_id: Mapped[str | None]
    """The repair that deals with its failure. A repair has the id of the job that works it out."""
    is_rerun: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is a retry that runs beside its schedule's own jobs, and says nothing of their health."""
    fetched_at: Mapped[datetime | None]
    """When its pages were fetched, if that was not in its window."""
    window_data: Mapped[Completeness | None]
    """What it gives its window, where that does not follow from its verdict. See ``data``."""
    state: Mapped[State]
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(Text, default="")
    complete: Mapped[bool] = mapped_column(default=False)
    ignores_robots: Mapped[bool] = mapped_column(default=False)
    warnings: Mapped[list[str] | None]
    """A sentence for each of its settings and arguments that has no effect."""
    items: Mapped[int] = mapped_column(default=0)
    file_totals: Mapped[FileTotals | None]
    fill_rates: Mapped[FillRates] = mapped_column("profile", default=FillRates())
    crawl_summary: Mapped[str | None] = mapped_column(Text)
    crawl_complete: Mapped[bool] = mapped_column(default=False)
    """With ``crawl_summary``: the verdict before the data checks, used if the job is accepted."""
    is_baseline: Mapped[bool] = mapped_column("is_normal", default=False)
    """It was accepted as the new normal, so later jobs are not compared with earlier ones."""
    next_serial: Mapped[int] = mapped_column(default=0)
    awaits_compaction: Mapped[bool] = mapped_column(default=True, server_default=true())
    """The compaction loop has not yet finished with it, or found that it has nothing to compact."""
    is_compacted: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Its items are read from the tables of ``tables.compacted``, and no longer from ``Item``."""
    item_series: Mapped[int | None]
    run: Mapped[int | None]
    """Its number in ``item_series``, from the start of its compaction until its items expire."""
    generation: Mapped[int] = mapped_column(default=0)
    """Goes up whenever the crawl starts over. Writes from an earlier one are refused."""
    workers: Mapped[int]
    on_frontier: Mapped[bool]
    task_counts: Mapped[TaskCounts | None] = mapped_column("backlog")
    """This and the next four columns apply only to a job that has tasks."""
    list_number: Mapped[int | None] = mapped_column(index=True)
    next_task: Mapped[int] = mapped_column(default=0)
    """List entries from this position on are queued. They get a row when they are claimed."""
    attempts_wanted: Mapped[int | None] = mapped_column("wanted")
    """How many attempts its open tasks can keep busy."""
    on_demand: Mapped[bool] = mapped_column(default=False)
    """It serves POST /crawl."""
    task_scope: Mapped[TaskScope | None]
    """None unless it records its visits, so that its data can be judged task by task."""
    awaits_selection: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It has ``revisit``, and does not start until the leader has chosen its tasks."""
    has_redis_keys: Mapped[bool] = mapped_column("has_keys", default=False, index=True)
    drained: Mapped[bool] = mapped_column(default=False)
    """No more attempts are to be started."""
    is_ending: Mapped[bool] = mapped_column("doomed", default=False)
    """It ends with ``reason`` as soon as its attempts have stopped."""
    failures: Mapped[int] = mapped_column(default=0)
    """Attempts that count against ``retries``."""
    crashes: Mapped[int] = mapped_column("deaths", default=0)
    """Crashed attempts since the job last finished a request or a task."""
    log_size: Mapped[int] = mapped_column(default=0)
    has_log: Mapped[bool] = mapped_column(default=False)
    has_archive: Mapped[bool] = mapped_column(default=False)
    """It has listed files, or its folder in the archive may have pages or screenshots."""
    reuses_since: Mapped[datetime | None]
    """Its archive may refer to bodies of the jobs of its series that were created since then."""
    expired: Mapped[bool] = mapped_column(default=False)
    """Its attempts are gone, and the row is kept only so that its items can be found."""
    not_before: Mapped[datetime]
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    @property
    def is_resumable(self) -> bool:
        """Whether its progress survives an attempt, so that it can also run several at once."""
        return self.on_frontier or self.task_counts is not None

    @property
    def data(self) -> Completeness:
        """What it gives its window. ``series.rank`` is the same in SQL.

        That is more than its verdict says once retries have recovered its tasks, and nothing if
        the window has kept another job's data.
        """
        if self.window_data or self.state != State.SUCCEEDED:
            return self.window_data or Completeness.NONE
        return Completeness.COMPLETE if self.crawl_complete else Completeness.PARTIAL

    @property
    def has_complete_data(self) -> bool:
        """Like ``complete``, but it counts the tasks that retries have recovered."""
        return self.complete or (self.window_data == Completeness.COMPLETE and self.has_all_items)

    @property
    def is_repair(self) -> bool:
        return self.proposed_repair_id == self.id

    @property
    def is_sample(self) -> bool:
        """Whether it took only some of the tasks, so that being complete says nothing of others."""
        return self.task_scope == TaskScope.SOME

    @property
    def is_exhaustive(self) -> bool:
        """Whether it has complete data for all tasks, so that an item that it lacks is gone."""
        return self.has_complete_data and not self.is_sample

    @property
    def left_out(self) -> bool:
        """Whether it has been decided that its items do not join its window's data."""
        return self.window_data == Completeness.NONE

    @property
    def has_unfinished_tasks(self) -> bool:
        return bool(self.task_counts and self.task_counts.failed + self.task_counts.cancelled)

    @property
    def tasks_of(self) -> str | None:
        """The id of the job whose unfinished tasks it retries."""
        _, is_retry, job_id = self.series.partition(TASK_RETRY_PREFIX)
        return job_id if is_retry else None

    @property
    def has_all_items(self) -> bool:
        """Whether none of its items has expired."""
        return self.items >= self.fill_rates.items

    @property
    def files(self) -> FileTotals:
        """The totals of its files. Those of an earlier generation no longer count."""
        totals = self.file_totals
        is_current = totals and totals.generation == self.generation and self.has_archive
        return totals if totals and is_current else FileTotals(generation=self.generation)

    @property
    def times(self) -> dict[str, str]:
        return times_as_text(self.as_of, self.fetched_at)

    @property
    def required_labels(self) -> list[str]:
        return self.labels.split(",") if self.labels else []

    @property
    def folder(self) -> str:
        """Its folder in the archive."""
        return folder_name(self.id, self.created_at)


class Attempt(Row):
    __tablename__ = "attempts"
    __table_args__ = (Index(None, "state", "node_id"), TABLE_OPTIONS)

    id: Mapped[str] = mapped_column(String(80), primary_key=True)
    job_number: Mapped[int] = mapped_column(index=True)
    number: Mapped[int]
    node_id: Mapped[str]
    node: Mapped[str]
    token_digest: Mapped[str | None]
    state: Mapped[State]
    reason: Mapped[Reason | None]
    message: Mapped[str] = mapped_column(Text, default="")
    """With ``reason``: why it ended or, while it runs, why it has been asked to stop."""
    warning: Mapped[str] = mapped_column(Text, default="")
    pid: Mapped[int | None]
    progress: Mapped[int] = mapped_column(default=0)
    generation: Mapped[int] = mapped_column(default=0)
    """The generation of the frontier that it has joined, or 0."""
    units: Mapped[int] = mapped_column(default=0)
    took_tasks: Mapped[bool] = mapped_column(default=False)
    waiting: Mapped[str] = mapped_column(Text, default="")
    is_rate_limited: Mapped[bool | None]
    log_size: Mapped[int] = mapped_column(default=0)
    report: Mapped[Report | None]
    stats: Mapped[Stats | None] = mapped_column(JSON, deferred=True)
    exit_info: Mapped[Exit | None] = mapped_column("ending")
    last_contact_at: Mapped[datetime] = mapped_column("heard_at")
    progressed_at: Mapped[datetime]
    stop_requested_at: Mapped[datetime | None] = mapped_column("stop_asked_at")
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class KeptFolder(Row):
    """The WARC files of an expired archive, which stay while a later job may refer to them."""

    __tablename__ = "kept_folders"

    folder: Mapped[str] = mapped_column(String(80), primary_key=True)
    series: Mapped[str] = mapped_column(String(80))
    job_created_at: Mapped[datetime]
    check_at: Mapped[datetime] = mapped_column(index=True)


class StartUrl(Row):
    """An entry that a job has popped from a scrapy-redis list, kept for a restart or a replay."""

    __tablename__ = "seeds"

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    digest: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]
