"""The states of jobs, attempts, tasks and ticks, and the reasons for them."""

from enum import StrEnum


class State(StrEnum):
    """The state of a job, an attempt or a task."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        return self in ACTIVE


ACTIVE = (State.QUEUED, State.RUNNING)


class Reason(StrEnum):
    """Why a job or an attempt ended."""

    FINISHED = "finished"
    ACCEPTED = "accepted"
    CANCELLED = "cancelled"
    CANNOT_START = "cannot_start"
    START_ERROR = "start_error"
    CRASHED = "crashed"
    SHUTDOWN = "shutdown"
    NO_RESPONSE = "no_response"
    BLOCKED = "blocked"
    CALLBACK_ERRORS = "callback_errors"
    OUTPUT_ERRORS = "output_errors"
    TASKS_FAILED = "tasks_failed"
    NO_ITEMS = "no_items"
    TOO_FEW_ITEMS = "too_few_items"
    TOO_MANY_ERRORS = "too_many_errors"
    MISSING_FIELDS = "missing_fields"
    BAD_VALUES = "bad_values"
    UNUSUAL = "unusual"
    LOST = "lost"
    STALLED = "stalled"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    NODE_STOPPED = "node_stopped"
    RECYCLED = "recycled"
    DISMISSED = "dismissed"
    RESTARTED = "restarted"


# An attempt that ends for one of these reasons did nothing wrong, and does not use up a retry.
BLAMELESS_REASONS = (Reason.NODE_STOPPED, Reason.RECYCLED, Reason.DISMISSED, Reason.RESTARTED)
# The spider's code raised an exception, or found nothing.
CODE_FAULT_REASONS = (
    Reason.START_ERROR,
    Reason.CALLBACK_ERRORS,
    Reason.OUTPUT_ERRORS,
    Reason.NO_ITEMS,
)
CRASH_REASONS = (Reason.CRASHED, Reason.SHUTDOWN, Reason.LOST, Reason.STALLED, Reason.MEMORY)


class WaitReason(StrEnum):
    """What a queued job waits for."""

    BACKOFF = "waiting_to_retry"
    NODE = "waiting_for_node"
    LABELS = "waiting_for_labels"
    SLOT = "waiting_for_slot"
    START = "starting"


class TickState(StrEnum):
    PENDING = "pending"
    SKIPPED = "skipped"
    MISSED = "missed"
    RUN = "run"


class Completeness(StrEnum):
    """How much of a tick's data there is."""

    COMPLETE = "complete"
    PARTIAL = "partial"
    NONE = "none"


class TaskScope(StrEnum):
    """Which tasks a job took. This says what it means that a task has no recorded visit."""

    ALL = "all"
    """The job had the whole list, so such a task succeeded in full or is no longer listed."""
    SOME = "some"
    """The job had a part of the list, and did not visit such a task."""
    UNSURE = "unsure"
    """The job ended early, so it may or may not have visited such a task."""


class RepairMode(StrEnum):
    PROPOSE = "propose"
    APPLY = "apply"
    OFF = "off"


class RepairState(StrEnum):
    WORKING = "working"
    VERIFIED = "verified"
    UNFINISHED = "unfinished"
    """The replacements lead to pages that the archive lacks, so a live job has to try them."""
    UNVERIFIED = "unverified"
    DECLINED = "declined"
    """Selectors are broken, and none has a safe replacement."""
    NOTHING_BROKEN = "nothing_broken"
    NO_REDESIGN = "no_redesign"
    """The failed job got block pages or errors, and not the site's content."""
    FAILED = "failed"

    @property
    def can_be_applied(self) -> bool:
        return self in (RepairState.VERIFIED, RepairState.UNFINISHED)


class CatchUp(StrEnum):
    LATEST = "latest"
    ALL = "all"
    NONE = "none"
