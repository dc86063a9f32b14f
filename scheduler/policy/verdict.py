"""Decides how an attempt went, from what it reported and how its process ended."""

from dataclasses import dataclass, replace

from crawlplatform.protocol import BLOCKED, FRONTIER_LOST, ErrorSummary, Exit, Report, StopReason
from scheduler.policy.check_specs import Checks
from scheduler.policy.missing_code import explain_missing
from scheduler.policy.states import BLAMELESS_REASONS, Reason, State
from scheduler.policy.task_counts import TaskCounts
from scheduler.policy.units import show_count

SHUTDOWN_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP")
INTERRUPTED = ("shutdown", "")
SITE_CHANGED = "The site may have changed: fix the spider"


@dataclass(frozen=True)
class Verdict:
    reason: Reason
    message: str
    complete: bool = False
    final: bool = False
    """The failure is not worth a retry, which would only end in the same way."""
    missing: str = ""
    """The end of the message, if that names a module or file that the node lacks."""

    @property
    def state(self) -> State:
        if self.reason == Reason.FINISHED:
            return State.SUCCEEDED
        return (
            State.CANCELLED
            if self.reason in (Reason.CANCELLED, *BLAMELESS_REASONS)
            else State.FAILED
        )


RESTARTED = Verdict(
    Reason.RESTARTED, "Redis lost all or part of the job's frontier, so the crawl starts again."
)


def judge(
    checks: Checks, report: Report | None, exit_info: Exit | None, stop: Verdict | None
) -> Verdict:
    """``stop`` is why the scheduler asked the attempt to end, if it did."""
    if stop and stop.reason == Reason.CANCELLED:
        return stop
    if report and report.bad_arguments:
        message = f"The spider {_sentence(report.boot_error)}"
        return Verdict(Reason.CANNOT_START, message, final=True)
    if report and report.boot_error:
        facts = f"The spider could not start: {_sentence(report.boot_error)}"
        return _with_advice(Verdict(Reason.CANNOT_START, facts), report, "See the job's log.")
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
    own = {"close_reason", "boot_error", "bad_arguments", "start_error", "load_error"}
    report = report and Report(**report.model_dump(include=own))
    verdict = judge(Checks(min_items=0), report, exit_info, stop)
    if verdict.reason == Reason.FINISHED:
        return Verdict(Reason.FINISHED, f"It did {show_count(units, of)}.")
    if verdict.reason == Reason.RECYCLED and not units:  # a new worker would fail in the same way
        return Verdict(Reason.MEMORY, "It was over its memory ceiling before it did any work.")
    return verdict


def judge_tasks(
    checks: Checks, task_counts: TaskCounts, report: Report, cause: str, shortfall: str
) -> Verdict:
    """``cause`` is an example of why tasks failed, and ``shortfall`` of why some are partial."""
    errors = ErrorSummary(count=task_counts.failed, cause=cause)
    failed = _describe_errors(errors, "task", "failed")
    if task_counts.failed > task_counts.succeeded:
        hint = "`crawlctl tasks` lists them, and can retry them."
        facts = f"{failed} Only {task_counts.succeeded:,} succeeded. {hint}"
        return _with_advice(Verdict(Reason.TASKS_FAILED, facts), report)
    ended = task_counts.failed + task_counts.succeeded
    if verdict := (
        _output_errors(report)
        or _too_many_errors(checks, report, [errors], ended, "task")
        or _too_few_items(checks, report, "task")
    ):
        return verdict
    partial = _describe_errors(
        ErrorSummary(count=task_counts.partial, cause=shortfall), "task", "fell short"
    )
    shortfalls = [*filter(None, (failed, partial)), *_shortfalls(report)]
    summary = (
        f"{show_count(report.items, 'item')} from {show_count(task_counts.succeeded, 'task')}."
    )
    verdict = Verdict(Reason.FINISHED, " ".join([summary, *shortfalls]), complete=not shortfalls)
    return _with_advice(verdict, report)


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
        verdict = Verdict(Reason.START_ERROR, f"The spider's start() raised {error}")
        return _with_advice(verdict, report, "Fix the spider.")
    if report.close_reason == "memusage_exceeded":
        return Verdict(Reason.MEMORY, "The spider passed its MEMUSAGE_LIMIT_MB. Raise the limit.")
    for check in (_no_response, _callback_errors, _output_errors):
        if failure := check(report):
            return failure
    errors = [report.lost_requests, report.callback_errors, report.item_errors]
    requests = report.usable_responses + report.lost_requests.count + report.dead_ends.count
    too_many = _too_many_errors(checks, report, errors, requests, "request")
    return too_many or _too_few_items(checks, report)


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
    facts = f"No usable response came back from {show_count(failed, 'request')}: {cause}."
    advice = "Check the address, and that the site is up and lets this crawler in."
    return _with_advice(Verdict(Reason.NO_RESPONSE, facts), report, advice)


def _callback_errors(report: Report) -> Verdict | None:
    errors = report.callback_errors
    mostly = errors.count * 2 > report.callbacks
    gave_up = report.close_reason == "closespider_errorcount"
    if not (errors.count and (mostly or gave_up or not report.items)):
        return None
    callbacks = show_count(max(report.callbacks, errors.count), "callback")
    facts = f"{errors.count:,} of {callbacks} raised, most often {errors.cause}."
    return _with_advice(Verdict(Reason.CALLBACK_ERRORS, facts), report, f"{SITE_CHANGED}.")


def _output_errors(report: Report) -> Verdict | None:
    errors = report.item_errors
    if errors.count > report.items:
        facts = (
            f"{errors.count:,} of {show_count(errors.count + report.items, 'item')} failed on the "
            f"way to being stored, most often with {errors.cause}."
        )
        advice = "Check the item pipelines."
    elif report.output_error:
        facts, advice = _sentence(report.output_error), "See the job's log."
    else:
        return None
    return _with_advice(Verdict(Reason.OUTPUT_ERRORS, facts), report, advice)


def _too_many_errors(
    checks: Checks, report: Report, errors: list[ErrorSummary], total: int, of: str
) -> Verdict | None:
    count = sum(each.count for each in errors)
    if checks.max_errors is None or count / max(total, count, 1) <= checks.max_errors:
        return None
    facts = (
        f"There {'was' if count == 1 else 'were'} {show_count(count, 'error')} in "
        f"{show_count(total, of)}, and checks.max_errors allows {checks.max_errors * 100:g}%. "
        f"One was: {max(errors, key=lambda each: each.count).cause}."
    )
    return _with_advice(Verdict(Reason.TOO_MANY_ERRORS, facts), report)


def _too_few_items(checks: Checks, report: Report, of: str = "page") -> Verdict | None:
    if report.items >= (1 if checks.min_items is None else checks.min_items):
        return None
    found = " ".join([f"from {show_count(report.usable_responses, of)}.", *_shortfalls(report)])
    if report.items:
        facts = (
            f"The spider yielded {show_count(report.items, 'item')} {found} "
            f"checks.min_items asks for {checks.min_items:,}."
        )
        advice = "See whether the site has changed."
        return _with_advice(Verdict(Reason.TOO_FEW_ITEMS, facts), report, advice)
    facts = f"The spider yielded no item {found}"
    advice = "Check its selectors, or set checks.min_items to 0 if that is normal for this job."
    return _with_advice(Verdict(Reason.NO_ITEMS, facts), report, advice)


def _with_advice(verdict: Verdict, report: Report, usual: str = "") -> Verdict:
    """End the message with how to supply a missing module or file, or else the usual advice."""
    missing = explain_missing(verdict.message, report.load_error)
    message = f"{verdict.message} {missing or usual}".rstrip()
    return replace(verdict, message=message, missing=missing)


def _success(report: Report) -> Verdict:
    shortfalls = _shortfalls(report)
    summary = (
        f"{show_count(report.items, 'item')} from {show_count(report.usable_responses, 'page')}."
    )
    verdict = Verdict(Reason.FINISHED, " ".join([summary, *shortfalls]), complete=not shortfalls)
    return _with_advice(verdict, report)


def _shortfalls(report: Report) -> list[str]:
    sentences = [
        _describe_errors(report.lost_requests, "request", "failed for good"),
        _describe_errors(report.callback_errors, "callback", "raised"),
        _describe_errors(report.item_errors, "item", "could not be stored"),
    ]
    if report.disabled_component:
        sentences.append(f"Scrapy turned a component off: {_sentence(report.disabled_component)}")
    if report.budget:
        sentences.append(f"The crawl stopped at its budget, {report.budget}.")
    if report.close_reason != "finished":
        sentences.append(f"The spider closed early, for the reason {report.close_reason!r}.")
    return [sentence for sentence in sentences if sentence]


def _describe_errors(errors: ErrorSummary, noun: str, outcome: str) -> str:
    return f"{show_count(errors.count, noun)} {outcome}: {errors.cause}." if errors.count else ""


def _sentence(text: str) -> str:
    return text.rstrip(".") + "."
