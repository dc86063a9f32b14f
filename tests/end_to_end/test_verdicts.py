"""Every way in which a job can fail, on a real node."""

import gzip
import os
import signal

import pytest

from tests.support.ports import spare_port
from tests.support.sites import Reply, page, redirect

pytestmark = pytest.mark.servers


def assert_failed(job, reason, *words):
    assert (job["state"], job["reason"], job["complete"]) == ("failed", reason, False), job[
        "message"
    ]
    for word in words:
        assert word in job["message"]


def test_a_good_crawl_succeeds_with_its_items_in_order(api, site):
    job = api.finish("follow", args={"url": site.chain(5)})

    assert (job["state"], job["complete"], job["items"]) == ("succeeded", True, 5)
    assert job["message"] == "5 items from 5 pages."
    assert api.items(job["id"]) == [{"title": str(number)} for number in range(5)]
    [attempt] = job["attempts"]
    assert (attempt["node"], attempt["state"], attempt["exit_code"]) == ("node-1", "succeeded", 0)
    assert "Spider closed (finished)" in api.log(job["id"])
    assert (job["stats"]["item_scraped_count"], job["stats"]["crawl/pages/live"]) == (5, 5)


def test_a_mistyped_argument_is_not_retried(api):
    job = api.finish("follow", args={"ulr": "x"}, retries=2)

    assert_failed(job, "cannot_start", "no argument 'ulr'; did you mean 'url'?")
    assert len(job["attempts"]) == 1


@pytest.mark.parametrize("code", [0, 3])
def test_a_process_that_exits_mid_crawl_has_crashed_whatever_its_code(api, code):
    job = api.finish("exits", args={"code": code})

    assert_failed(job, "crashed", f"exited with code {code}")
    assert "last words" in api.log(job["id"])


def test_a_segfault_reports_its_signal_and_a_traceback(api):
    job = api.finish("segfaults")

    assert_failed(job, "crashed", "SIGSEGV")
    assert job["attempts"][0]["signal"] == "SIGSEGV"
    assert "failing.py" in api.log(job["id"])


@pytest.mark.parametrize(
    ("spider", "reason", "words"),
    [
        ("bad_init", "cannot_start", "ValueError: no county was given"),
        ("missing_pipeline", "cannot_start", "testbed.nowhere"),
        ("bad_start", "start_error", "FileNotFoundError: seeds.txt (in start, failing.py line"),
        ("bad_opening", "start_error", "PermissionError: wrong password"),
        ("bad_pipeline", "output_errors", "ConnectionError: the warehouse is down"),
        ("bad_flush", "output_errors", "the last batch was not written"),
        ("bad_closing", "output_errors", "the upload failed"),
        ("unknown_feed", "output_errors", "carrier-pigeon"),
        ("bad_feed", "output_errors", "A feed could not be written"),
    ],
)
def test_errors_that_scrapy_only_logs_fail_the_job(api, spider, reason, words):
    assert_failed(api.finish(spider), reason, words)


def test_a_project_on_the_old_reactor_gets_the_same_verdicts(api, site):
    old = {"TWISTED_REACTOR": "twisted.internet.selectreactor.SelectReactor"}

    assert api.finish("old_reactor", args={"url": site.chain(2)}, settings=old)["items"] == 2
    assert_failed(api.finish("old_reactor", settings=old), "cannot_start", "'url'")


@pytest.mark.parametrize(
    ("number", "reason"), [(signal.SIGTERM, "shutdown"), (signal.SIGKILL, "crashed")]
)
def test_a_signal_from_outside_fails_the_job(api, site, number, reason):
    job_id = api.submit("slow", args={"url": site.chain(100)})

    os.kill(api.running(job_id, items=1)["pid"], number)

    assert_failed(api.wait(job_id), reason)


def test_a_site_that_is_down_gives_no_usable_response(api):
    job = api.finish("follow", args={"url": f"http://127.0.0.1:{spare_port()}/"})

    assert_failed(job, "no_response", "refused")


def test_a_verdict_never_repeats_the_password_in_a_url(api):
    job = api.finish("follow", args={"url": f"http://user:hunter2@127.0.0.1:{spare_port()}/"})

    assert_failed(job, "no_response", "http://***@127.0.0.1")
    assert "hunter2" not in job["message"]


@pytest.mark.parametrize(
    ("spider", "status"), [("follow", 403), ("follow", 404), ("allows_errors", 429)]
)
def test_a_site_that_only_refuses_gives_no_usable_response(api, site, spider, status):
    site.pages["/"] = Reply("<title>Go away</title>", status)

    assert_failed(api.finish(spider, args={"url": site.url}), "no_response", f"HTTP {status}")


def test_callbacks_that_mostly_raise_fail_the_job_though_it_has_items(api, site):
    site.pages = {"/": page("home", "/a", "/b"), "/a": page("raise"), "/b": page("raise")}

    job = api.finish("follow", args={"url": site.url})

    assert_failed(job, "callback_errors", "2 of 3", "KeyError: 'price' (in parse, crawling.py line")


def test_no_item_is_a_failure_unless_the_job_allows_it(api, site):
    args = {"url": site.chain(1)}

    assert_failed(api.finish("yields_nothing", args=args), "no_items", "min_items")
    assert api.finish("yields_nothing", args=args, checks={"min_items": 0})["state"] == "succeeded"


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (Reply(status=500), "1 request failed for good: HTTP 500"),
        (Reply("not gzip", headers={"Content-Encoding": "gzip"}), "1 request failed for good"),
        (redirect("/bad"), "a redirect to itself"),
        (page("raise"), "1 callback raised"),
        (page("close"), "'seen enough'"),
    ],
)
def test_a_job_that_lost_a_page_is_not_complete(api, site, bad, words):
    site.pages = {"/": page("home", "/good", "/bad"), "/good": page("good"), "/bad": bad}

    job = api.finish("follow", args={"url": site.url})

    assert (job["state"], job["complete"]) == ("succeeded", False)
    assert words in job["message"]


def test_a_discarded_response_and_a_pipelines_failed_download_are_losses(api, site):
    site.pages = {"/": page("home", "/a"), "/a": page("captcha"), "/file": Reply(status=500)}

    job = api.finish("bans_and_files", args={"url": site.url})

    assert (job["state"], job["complete"]) == ("succeeded", False)
    assert "2 requests failed for good" in job["message"]
    failed = {each["url"]: each["cause"] for each in api.all(f"/api/jobs/{job['id']}/failures")}
    assert failed == {f"{site.url}/a": "banned", f"{site.url}/file": "HTTP 500"}


def test_dead_links_redirects_and_successful_retries_are_not_losses(api, site):
    flaky = iter([Reply(status=503), page("flaky")])
    site.pages = {
        "/": page("home", "/dead", "/moved", "/flaky"),
        "/moved": redirect("/new"),
        "/new": page("new"),
        "/flaky": lambda: next(flaky),
    }

    job = api.finish("follow", args={"url": site.url})

    assert (job["complete"], job["items"]) == (True, 3)


def test_a_page_that_the_spider_retries_by_itself_is_not_a_loss(api, site):
    replies = iter([Reply(status=500), page("at last")])
    site.pages["/"] = lambda: next(replies)

    job = api.finish("retries_itself", args={"url": site.url})

    assert job["complete"]
    assert api.all(f"/api/jobs/{job['id']}/failures") == []


def test_an_oversized_item_does_not_lose_the_others(api):
    job = api.finish("one_huge_item")

    assert api.items(job["id"]) == [{"text": "x"}, {"text": "xx"}]
    assert not job["complete"]
    assert "over the limit of 4MB" in job["message"]


def test_a_retry_waits_and_then_replaces_the_earlier_items(api, site):
    site.pages = {"/": page("first", "/a", "/b"), "/a": page("raise"), "/b": page("raise")}
    job_id = api.submit("follow", args={"url": site.url}, retries=1)

    waiting = api.wait(job_id, lambda job: job["reason"] == "waiting_to_retry")
    site.pages = {"/": page("second")}
    job = api.wait(job_id)

    assert "retry 1 of 1" in waiting["message"]
    assert [each["reason"] for each in job["attempts"]] == ["callback_errors", "finished"]
    assert api.items(job_id) == [{"title": "second"}]
    assert api.log(job_id).count("Spider opened") == 2


def test_exit_handlers_run_and_unclosed_files_are_flushed(api, tmp_path):
    job = api.finish("unclosed_files", args={"folder": str(tmp_path)})

    assert job["state"] == "succeeded"
    assert (tmp_path / "plain").read_text() == "written thread atexit"
    assert gzip.decompress((tmp_path / "packed").read_bytes()) == b"written"
