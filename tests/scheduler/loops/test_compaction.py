from sqlalchemy import delete

from scheduler.loops import compaction
from scheduler.loops.compaction import CompactionLoop
from scheduler.store.cluster import replicas
from scheduler.store.results.compacted import writing
from scheduler.store.tables import Item
from tests.support.compaction import count
from tests.support.windows import finish, products


def ended(driver, items, **spec):
    driver.submit(retries=0, **spec)
    return finish(driver, items)


def test_new_and_old_keyed_jobs_are_compacted_and_others_are_passed_over(driver, leader):
    driver.pass_time(days=-1)
    found = [ended(driver, products(3), key="sku"), ended(driver, products(3))]
    driver.pass_time(days=1)
    found += [ended(driver, products(3), key="sku"), ended(driver, [], key="sku")]
    driver.submit(key="sku")
    driver.start().send(0, '{"sku":1}')

    CompactionLoop(leader).run_once()

    found = [driver.job(job.id) for job in found]
    assert [job.is_compacted for job in found] == [True, False, True, False]
    assert not any(job.awaits_compaction for job in found)
    assert count(driver, Item) == 3 + 1


def test_nothing_is_compacted_while_an_older_scheduler_may_be_alive(driver, leader):
    job, loop = ended(driver, products(3), key="sku"), CompactionLoop(leader)
    driver.now -= 2 * replicas.MAX_SILENCE
    driver.start_replica("old", "0.1.0")

    loop.run_once()
    assert not driver.job(job.id).is_compacted

    driver.do(replicas.remove, "old")
    loop.run_once()
    assert driver.job(job.id).is_compacted


def test_a_large_job_does_not_hold_up_a_small_one(driver, leader, monkeypatch):
    monkeypatch.setattr(writing, "ROWS_PER_BATCH", 10)
    monkeypatch.setattr(writing, "FIRST_BATCH", 10)
    large = ended(driver, products(200), key="sku")
    small = ended(driver, products(2), key="sku", args={"shop": "b"})
    states = []

    def note_states():
        states.append([driver.job(job.id).is_compacted for job in (large, small)])

    monkeypatch.setattr(compaction.batches, "pause", note_states)

    CompactionLoop(leader).run_once()

    assert [False, True] in states


def test_a_job_whose_rows_do_not_add_up_keeps_them_and_stops_no_other(driver, leader, caplog):
    bad, good = (ended(driver, products(3), key="sku") for _ in range(2))
    driver.do(lambda tx: tx.execute(delete(Item).filter_by(job_number=bad.number, serial=0)))

    CompactionLoop(leader).run_once()

    assert [driver.job(job.id).is_compacted for job in (bad, good)] == [False, True]
    assert len(driver.items(bad.id)) == 2
    assert "has 2 items, not 3" in caplog.text
