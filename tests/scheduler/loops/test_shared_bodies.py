"""Retention, where an archive refers to the bodies in earlier ones."""

from datetime import timedelta

import pytest

from crawlplatform.archive.filenames import job_created_at
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.retention import RetentionLoop
from scheduler.store.jobs import archives, jobs
from scheduler.store.tables import KeptFolder
from tests.support.compaction import count
from tests.support.windows import finish, products

pytestmark = pytest.mark.usefixtures("driven_clock")

KEEP = timedelta(hours=5)


def test_a_body_stays_while_a_kept_job_may_need_it_and_no_longer(
    driver, leader, tmp_path, monkeypatch
):
    config = Config().model_copy(update={"archive_url": str(tmp_path), "keep_archives": KEEP})
    loop, needs = RetentionLoop(leader, config, archive := Archive.open(config)), {}
    monkeypatch.setattr(loop, "_write", driver.write)
    driver.schedule(archive=True)
    for _ in range(14):
        driver.pass_time(hours=1)
        driver.cron()
        earlier = driver.do(lambda tx: archives.begin_reuse(tx, jobs.active_for(tx, "s"), KEEP))
        job = finish(driver, products(1))
        for name in ("1.warc.gz", "shot.png"):
            archive.storage.write(f"{job.folder}/{name}", b"x")
        folders = [each.name for each in tmp_path.glob("2*")]
        needs[job.id] = [f for f in folders if earlier and job_created_at(f) >= earlier.oldest_body]

        loop.run_once()

        kept = [job_id for job_id in needs if driver.job(job_id).has_archive]
        assert all((tmp_path / f / "1.warc.gz").exists() for each in kept for f in needs[each])
        assert len(list(tmp_path.glob("*/shot.png"))) == len(kept)
    assert len(kept) < len(list(tmp_path.glob("2*"))) <= 2 * len(kept)

    for _ in range(2):
        driver.pass_time(hours=6)
        loop.run_once()
    assert (list(tmp_path.glob("2*")), count(driver, KeptFolder)) == ([], 0)


def test_nothing_is_shared_while_the_first_release_could_delete_it(driver):
    driver.schedule(archive=True)
    for _ in range(2):
        driver.pass_time(hours=1)
        driver.cron()
        job = finish(driver, products(1))
    assert driver.do(archives.begin_reuse, job, KEEP)

    driver.start_replica("old", "0.1.0")

    assert driver.do(archives.begin_reuse, job, KEEP) is None
