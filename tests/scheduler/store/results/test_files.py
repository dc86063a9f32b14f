"""A job's list of files, and what the job says about them and about the HTTP cache."""

import pytest

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import BundledFile, FileBundle, Heartbeat
from scheduler.policy.specs import JobSpec
from scheduler.store.jobs import archives, attempts, heartbeats, jobs
from scheduler.store.results import files, scrapy_stats
from scheduler.store.schedules import health_records


def send(attempt, number, *sizes, names="abc", uploaded=False):
    """Announce a bundle under a limit of 100 bytes. Return the bytes wanted and the room left."""
    listed = [
        BundledFile(name=names[index], size=size, start=sum(sizes[:index]))
        for index, size in enumerate(sizes)
    ]
    bundle = FileBundle(number=number, files=listed, uploaded=uploaded)
    with attempt.driver.write() as tx:
        locked = attempts.lock_running(tx, attempt.id, attempt.token)
        reply = files.record_bundle(tx, *locked, bundle, 100)
    return reply.wanted, reply.room


def problems(driver, job_id):
    rows = driver.do(files.list_by_name, driver.job(job_id), after="", limit=10)
    return {row.name: row.problem for row in rows}


def test_a_bundle_is_taken_once_up_to_the_limit_and_counts_only_when_uploaded(driver):
    job_id, attempt = driver.submit(), driver.start()

    assert send(attempt, 0, 30, 40, 50) == send(attempt, 0, 30, 40, 50) == (70, 30)
    assert problems(driver, job_id) == {"a": "not_uploaded", "b": "not_uploaded", "c": "over_limit"}
    send(attempt, 0, 30, 40, 50, uploaded=True)
    assert send(attempt, 1, 10, names="é") == (10, 20)
    attempt.succeed()

    assert problems(driver, job_id) == {
        "a": None,
        "b": None,
        "c": "over_limit",
        "é": "not_uploaded",
    }
    assert driver.job(job_id).message.count("1 file stayed on the node") == 2
    driver.do(archives.mark_deleted, driver.job(job_id).number)
    assert (problems(driver, job_id), driver.job(job_id).files.listed) == ({}, 0)


def test_a_retry_replaces_the_files_and_the_earlier_attempt_can_add_none(driver):
    job_id, first = driver.submit(), driver.start()
    send(first, 0, 90)
    first.crash()
    driver.pass_time(minutes=1)

    assert send(driver.start(), 0, 60, names="b") == (60, 40)
    assert problems(driver, job_id).keys() == {"b"}
    with pytest.raises(ConflictError):
        send(first, 1, 1)


def test_workers_share_the_limit_and_store_a_download_once(driver):
    driver.submit(workers=2)
    driver.check_in()
    first, second = (driver.claim(each.attempt_id) for each in driver.assign())
    send(first, 0, 60)
    send(first, 0, 60, uploaded=True)

    assert send(second, 0, 60) == send(second, 1, 50, names="b") == (0, 40)


def test_files_past_the_count_are_not_listed_and_the_job_says_so(driver, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    job_id, attempt = driver.submit(), driver.start()
    send(attempt, 0, 0, 0, 0)
    attempt.succeed()

    assert problems(driver, job_id) == {"a": None, "b": None}
    assert driver.job(job_id).message.endswith("files are listed and stored.")


def pages(*, live, cached):
    return {"crawl/pages/live": live, "crawl/pages/cached": cached}


def test_a_retry_that_finds_its_own_jobs_pages_in_the_cache_is_complete(driver):
    job_id, first = driver.submit(), driver.start()
    beat = Heartbeat(progress=1, stats=pages(live=3, cached=0))
    driver.do(heartbeats.record, first.id, first.token, beat)
    first.crash()
    driver.pass_time(minutes=1)

    driver.start().succeed(stats=pages(live=0, cached=3))

    job = driver.job(job_id)
    assert job.complete
    assert job.message.endswith("3 of 3 pages came from the project's HTTP cache.")
    assert driver.do(scrapy_stats.combined, job) == pages(live=3, cached=3)


@pytest.mark.parametrize(("fresh_within", "stale_at_once"), [(None, ["s"]), ("2h", [])])
def test_a_job_from_the_cache_does_not_keep_its_schedule_fresh(driver, fresh_within, stale_at_once):
    driver.schedule(fresh_within=fresh_within)

    def run(**counts):
        driver.do(jobs.submit_for_schedule, "s", JobSpec(spider="shop"))
        driver.start().succeed(stats=pages(**counts))
        return list(driver.do(health_records.newly_stale))

    assert run(live=1, cached=9) == []
    assert run(live=0, cached=9) == stale_at_once
    driver.pass_time(hours=3)
    assert run(live=0, cached=9) == ["s"]
    assert run(live=1, cached=9) == []
