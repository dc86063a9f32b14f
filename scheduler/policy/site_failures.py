"""Fails a task of ``site`` whose start URL is not found, or that has lost most of its pages.

For other spiders a 404 is an answer, as for an unknown parcel. For a whole site it is usually an
outage, and its items must not count as gone.
"""

from datetime import timedelta

from crawlplatform.protocol import Outcome, TaskResult

_COLLAPSED = "its pages fell"
MIN_PAGES_TO_COLLAPSE = 5
# A site that stays small for this long has really shrunk.
COLLAPSE_PATIENCE = timedelta(days=7)


def judge_visit(
    result: TaskResult, earlier_pages: int | None, collapsed_for: timedelta
) -> TaskResult:
    """Return the last part of a task's result, made into a failure if it is one."""
    if result.not_found:
        return _failed(result, "the site answers 404 or 410 at its start URL", final=False)
    is_whole = not result.unit.cause  # no item of a partial visit counts as gone
    if not (is_whole and earlier_pages and result.pages is not None):
        return result
    has_collapsed = earlier_pages >= MIN_PAGES_TO_COLLAPSE and result.pages < earlier_pages / 2
    if not has_collapsed or collapsed_for >= COLLAPSE_PATIENCE:
        return result
    cause = f"{_COLLAPSED} from {earlier_pages:,} at its last good visit to {result.pages:,}"
    return _failed(result, cause, final=True)


def is_collapse(cause: str) -> bool:
    """Whether ``judge_visit`` has failed a task for having lost most of its pages."""
    return cause.startswith(_COLLAPSED)


def _failed(result: TaskResult, cause: str, *, final: bool) -> TaskResult:
    unit = result.unit.model_copy(update={"outcome": Outcome.LOST, "cause": cause, "items": []})
    return result.model_copy(update={"unit": unit, "final": final, "not_found": False})
