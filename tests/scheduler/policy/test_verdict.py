import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.protocol import ErrorSummary, Exit, Report, StopReason
from scheduler.policy.check_specs import Checks
from scheduler.policy.states import Reason, State
from scheduler.policy.verdict import Verdict, judge

GOOD = Report(close_reason="finished", items=10, usable_responses=10, callbacks=10)
KILLED = Exit(signal="SIGKILL")
TIMEOUT = Verdict(Reason.TIMEOUT, "Too long.")
CANCEL = Verdict(Reason.CANCELLED, "Cancelled.")


def like_good(**changes):
    return GOOD.model_copy(update=changes)


@pytest.mark.parametrize(
    ("report", "exit_info", "stop", "reason"),
    [
        (GOOD, KILLED, None, Reason.FINISHED),
        (GOOD, None, TIMEOUT, Reason.FINISHED),
        (GOOD, Exit(code=0), CANCEL, Reason.CANCELLED),
        (like_good(close_reason="shutdown"), Exit(code=0), TIMEOUT, Reason.TIMEOUT),
        (like_good(close_reason="shutdown"), Exit(code=0), None, Reason.SHUTDOWN),
        (None, Exit(signal="SIGTERM"), None, Reason.SHUTDOWN),
        (None, KILLED, TIMEOUT, Reason.TIMEOUT),
        (None, Exit(intervention=StopReason.MEMORY, detail="Big."), None, Reason.MEMORY),
        (like_good(callback_errors=ErrorSummary(count=5)), None, None, Reason.FINISHED),
        (like_good(callback_errors=ErrorSummary(count=6)), None, None, Reason.CALLBACK_ERRORS),
        (
            like_good(callback_errors=ErrorSummary(count=1), items=0),
            None,
            None,
            Reason.CALLBACK_ERRORS,
        ),
        (like_good(close_reason="memusage_exceeded"), None, None, Reason.MEMORY),
    ],
)
def test_the_cause_nearest_the_root_wins(report, exit_info, stop, reason):
    assert judge(Checks(), report, exit_info, stop).reason == reason


def test_too_few_items_names_both_numbers():
    verdict = judge(Checks(min_items=1000), GOOD, None, None)

    assert verdict.reason == Reason.TOO_FEW_ITEMS
    assert "10 items" in verdict.message
    assert "1,000" in verdict.message


few = st.integers(0, 3)
troubles = st.builds(ErrorSummary, count=few, cause=st.just("a cause"))
errors = st.sampled_from(["", "", "", "an error"])
reports = st.builds(
    Report,
    close_reason=st.sampled_from(["finished", "finished", "shutdown", "closespider_timeout"]),
    **dict.fromkeys(["boot_error", "start_error", "output_error", "budget"], errors),
    **dict.fromkeys(["items", "usable_responses", "callbacks"], few),
    **dict.fromkeys(["lost_requests", "dead_ends", "callback_errors", "item_errors"], troubles),
)


@given(st.none() | reports, st.sampled_from([Exit(code=0), Exit(code=1), KILLED]))
def test_success_needs_a_clean_report_and_completeness_needs_no_loss(report, exit_info):
    verdict = judge(Checks(), report, exit_info, None)

    assert verdict.message.endswith(".")
    if verdict.state == State.SUCCEEDED:
        assert report.items
        assert report.close_reason != "shutdown"
        assert report.boot_error == report.start_error == report.output_error == ""
        losses = (report.lost_requests, report.callback_errors, report.item_errors)
        whole = report.close_reason == "finished" and not report.budget
        assert verdict.complete == (whole and not any(loss.count for loss in losses))
    else:
        assert not verdict.complete


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("ModuleNotFoundError: No module named 'a.b' (in parse)", "The module 'a.b' is missing"),
        ("ImportError: cannot import name 'x' from 'a' (/a.py)", "'a' on the node has no 'x'"),
        ("ImportError: libGL.so.1: cannot open shared object", "A module cannot be imported"),
        ("FileNotFoundError: [Errno 2] No such file: '/n/1.egg/p/a.txt'", "The file 'p/a.txt',"),
        (r"FileNotFoundError: [WinError 3] Not found: 'C:\\1.egg\\a.txt'", "The file 'a.txt',"),
        ('FileNotFoundError: [Errno 2] No such file: "it\'s.txt"', "The file 'it's.txt',"),
        ("FileNotFoundError: seeds.txt", "A file is missing"),
    ],
)
def test_a_missing_module_or_file_is_not_blamed_on_the_site(cause, words):
    report = like_good(callback_errors=ErrorSummary(count=10, cause=cause))

    message = judge(Checks(), report, None, None).message

    assert words in message
    assert "site" not in message


def test_any_other_error_in_callbacks_may_be_the_sites_doing():
    report = like_good(callback_errors=ErrorSummary(count=10, cause="KeyError at /ImportError"))

    assert judge(Checks(), report, None, None).message.endswith("changed: fix the spider.")
