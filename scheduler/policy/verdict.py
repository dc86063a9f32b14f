"""Decides how an attempt went, from what it reported and how its process ended."""

from dataclasses import dataclass

from crawlplatform.protocol import BLOCKED, FRONTIER_LOST, ErrorSummary, Exit, Report, StopReason
from scheduler.policy.specs import Checks
from scheduler.policy.states import BLAMELESS_REASONS, Reason, State
from scheduler.policy.task_counts import TaskCounts

SHUTDOWN_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP")
INTERRUPTED = ("shutdown", "")


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    message: str
    complete: bool = False
    final: bool = False
    """The failure is not worth a retry, which would only fetch the same pages again."""

    @property
    def state(self) -> State:
        if self.reason == Reason.FINISHED:
            return State.SUCCEEDED
        return (
            State.CANCELLED
            if self.reason in (Reason.CANCELLED, *BLAMELESS_REASONS)
            else State.FAILED
        )


RESTARTED = Verdict(Reason.RESTARTED, "Redis lost the job's frontier, so the crawl starts again.")


def judge(
    checks: Checks, report: Report | None, exit_info: Exit | None, stop: Verdict | None
) -> Verdict:
    """``stop`` is why the scheduler asked the attempt to end, if it did."""
    if stop and stop.reason == Reason.CANCELLED:
        return stop
    if report and report.boot_error:
        return Verdict(
            Reason.CANNOT_START,
            f"The spider could not start: {_sentence(report.boot_error)} See the job's log.",
        )
    # A crawl that reached its end is judged by its report, however its process ended.
    if report and report.close_reason not in INTERRUPTED:
        return _failure(checks, report) or _success(report)
    return stop or _interruption(exit_info, closed=report is not None)


def judge_worker(
    report: Report | None,
    exit_info: Exit | None,
    stop: Verdict | None,
    *,
    units: int,
    of: str = "request",
) -> Verdict:
    """Judge one attempt of a resumable job. Pages and items are judged for the whole job."""
    if report and report.close_reason == FRONTIER_LOST:
        return RESTARTED
    # Keep only the facts about the process.
    own = {"close_reason", "boot_error", "start_error"}
    report = report and Report(**report.model_dump(include=own))
    verdict = judge(Checks(min_items=0), report, exit_info, stop)
    if verdict.reason == Reason.FINISHED:
        return Verdict(Reason.FINISHED, f"It did {_count(units, of)}.")
    # its replacement would fail in the same way
    if verdict.reason == Reason.RECYCLED and not units:
        return Verdict(Reason.MEMORY, "It was over its memory ceiling before it did any work.")
    return verdict


def judge_tasks(
    checks: Checks, task_counts: TaskCounts, report: Report, cause: str, shortfall: str
) -> Verdict:
    """``cause`` is an example of why tasks failed, and ``shortfall`` of why some are partial."""
    failed = _describe_errors(ErrorSummary(count=task_counts.failed, cause=cause), "task", "failed")
    if task_counts.failed > task_counts.succeeded:
        hint = "`crawlctl tasks` lists them, and can retry them."
        return Verdict(
            Reason.TASKS_FAILED, f"{failed} Only {task_counts.succeeded:,} succeeded. {hint}"
        )
    errors = ErrorSummary(count=task_counts.failed, cause=cause)
    if verdict := (
        _output_errors(report)
        or _too_many_errors(checks, [errors], task_counts.failed + task_counts.succeeded, "task")
        or _too_few_items(checks, report, "task")
    ):
        return verdict
    partial = _describe_errors(
        ErrorSummary(count=task_counts.partial, cause=shortfall), "task", "fell short"
    )
    shortfalls = [*filter(None, (failed, partial)), *_shortfalls(report)]
    summary = f"{_count(report.items, 'item')} from {_count(task_counts.succeeded, 'task')}."
    return Verdict(Reason.FINISHED, " ".join([summary, *shortfalls]), complete=not shortfalls)


def _interruption(exit_info: Exit | None, *, closed: bool) -> Verdict:
    if exit_info and exit_info.intervention:
        return Verdict(Reason(StopReason(exit_info.intervention)), exit_info.detail)
    if closed or exit_info is None or exit_info.signal in SHUTDOWN_SIGNALS:
        return Verdict(
            Reason.SHUTDOWN,
            "The spider was shut down before it finished, and the scheduler had not asked for "
            "that. Look on its node for what sent it a signal.",
        )
    how = (
        f"was killed by {exit_info.signal}"
        if exit_info.signal
        else f"exited with code {exit_info.code}"
    )
    hint = "The end of the job's log may show why."
    if exit_info.signal == "SIGKILL":
        hint = "If nobody killed it, look in the node's system log for a lack of memory."
    return Verdict(Reason.CRASHED, f"The process {how} before the crawl finished. {hint}")


def _failure(checks: Checks, report: Report) -> Verdict | None:
    """Return the failure closest to the root cause. Each of these also causes the later ones."""
    if report.start_error or report.close_reason == "start_error":
        error = _sentence(report.start_error or "see the log")
        return Verdict(Reason.START_ERROR, f"The spider's start() raised {error} Fix the spider.")
    if report.close_reason == "memusage_exceeded":
        return Verdict(Reason.MEMORY, "The spider passed its MEMUSAGE_LIMIT_MB. Raise the limit.")
    for check in (_no_response, _callback_errors, _output_errors):
        if verdict := check(report):
            return verdict
    errors = [report.lost_requests, report.callback_errors, report.item_errors]
    requests = report.usable_responses + report.lost_requests.count + report.dead_ends.count
    return _too_many_errors(checks, errors, requests, "request") or _too_few_items(checks, report)


def _no_response(report: Report) -> Verdict | None:
    failed = report.lost_requests.count + report.dead_ends.count
    if report.usable_responses or not failed:
        return None
    cause = report.lost_requests.cause or report.dead_ends.cause
    if cause.startswith(BLOCKED):
        return Verdict(
            Reason.BLOCKED,
            f"The site let no request in: {cause}. Lower its rate, or ask its owner for access.",
        )
    return Verdict(
        Reason.NO_RESPONSE,
        f"No usable response came back from {_count(failed, 'request')}: {cause}. "
        "Check the address, and that the site is up and lets this crawler in.",
    )


def _callback_errors(report: Report) -> Verdict | None:
    errors = report.callback_errors
    mostly = errors.count * 2 > report.callbacks
    gave_up = report.close_reason == "closespider_errorcount"
    if not (errors.count and (mostly or gave_up or not report.items)):
        return None
    return Verdict(
        Reason.CALLBACK_ERRORS,
        f"{errors.count:,} of {_count(max(report.callbacks, errors.count), 'callback')} raised, "
        f"most often {errors.cause}. The site may have changed: fix the spider.",
    )


def _output_errors(report: Report) -> Verdict | None:
    errors = report.item_errors
    if errors.count > report.items:
        return Verdict(
            Reason.OUTPUT_ERRORS,
            f"{errors.count:,} of {_count(errors.count + report.items, 'item')} failed on the way "
            f"to being stored, most often with {errors.cause}. Check the item pipelines.",
        )
    if report.output_error:
        return Verdict(Reason.OUTPUT_ERRORS, f"{_sentence(report.output_error)} See the job's log.")
    return None


def _too_many_errors(
    checks: Checks, errors: list[ErrorSummary], total: int, of: str
) -> Verdict | None:
    count = sum(each.count for each in errors)
    if checks.max_errors is None or count / max(total, count, 1) <= checks.max_errors:
        return None
    return Verdict(
        Reason.TOO_MANY_ERRORS,
        f"There {'was' if count == 1 else 'were'} {_count(count, 'error')} in {_count(total, of)}, "
        f"and checks.max_errors allows {checks.max_errors * 100:g}%. "
        f"One was: {max(errors, key=lambda each: each.count).cause}.",
    )


def _too_few_items(checks: Checks, report: Report, of: str = "page") -> Verdict | None:
    if report.items >= (1 if checks.min_items is None else checks.min_items):
        return None
    found = " ".join([f"from {_count(report.usable_responses, of)}.", *_shortfalls(report)])
    if report.items:
        return Verdict(
            Reason.TOO_FEW_ITEMS,
            f"The spider yielded {_count(report.items, 'item')} {found} "
            f"checks.min_items asks for {checks.min_items:,}: see whether the site has changed.",
        )
    return Verdict(
        Reason.NO_ITEMS,
        f"The spider yielded no item {found} "
        "Check its selectors, or set checks.min_items to 0 if that is normal for this job.",
    )


def _success(report: Report) -> Verdict:
    shortfalls = _shortfalls(report)
    summary = f"{_count(report.items, 'item')} from {_count(report.usable_responses, 'page')}."
    return Verdict(Reason.FINISHED, " ".join([summary, *shortfalls]), complete=not shortfalls)


def _shortfalls(report: Report) -> list[str]:
    sentences = [
        _describe_errors(report.lost_requests, "request", "failed for good"),
        _describe_errors(report.callback_errors, "callback", "raised"),
        _describe_errors(report.item_errors, "item", "could not be stored"),
    ]
    if report.budget:
        sentences.append(f"The crawl stopped at its budget, {report.budget}.")
    if report.close_reason != "finished":
        sentences.append(f"The spider closed early, for the reason {report.close_reason!r}.")
    return [sentence for sentence in sentences if sentence]


def _describe_errors(errors: ErrorSummary, noun: str, outcome: str) -> str:
    return f"{_count(errors.count, noun)} {outcome}: {errors.cause}." if errors.count else ""


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def _sentence(text: str) -> str:
    return text.rstrip(".") + "."
