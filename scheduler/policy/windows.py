"""The outcome of a schedule's window, which follows from its tick and its job."""

from enum import StrEnum

from scheduler.policy.documents import load_member
from scheduler.policy.states import Completeness, State, TickState


class WindowOutcome(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    MISSED = "missed"
    PENDING = "pending"
    ACTIVE = "active"


def outcome_of(state: TickState, job_state: State | None, data: Completeness) -> WindowOutcome:
    """``ticks.has_outcome`` is the same in SQL."""
    if data != Completeness.NONE:
        return load_member(WindowOutcome, data)
    if job_state is None:
        return load_member(WindowOutcome, state)
    return WindowOutcome.ACTIVE if job_state.active else load_member(WindowOutcome, job_state)
