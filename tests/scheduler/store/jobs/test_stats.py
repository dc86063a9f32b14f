from scheduler.store.jobs import attempts, stats


def test_a_projects_last_ended_jobs_include_an_old_one_and_those_outside_the_search(
    driver, monkeypatch
):
    monkeypatch.setattr(stats, "ENDINGS_SEARCHED", 1)
    long_job, _, second, third = [driver.submit() for _ in range(4)]
    for job_id in (second, third, long_job):
        driver.pass_time(seconds=1)
        driver.do(attempts.cancel, job_id, "someone")

    def listed(project):
        return [job.id for job in driver.do(stats.last_ended, 2, project)]

    assert listed(None) == listed("crawlplatform") == [long_job, third]
    assert listed("another") == []
