"""Fills a schedule's windows through a ``StoreDriver``, and reads their data back."""

import json
from itertools import chain

from crawlplatform.attempt.encoding import encode_item
from crawlplatform.protocol import ErrorSummary
from scheduler.services import exports
from scheduler.store.jobs import jobs
from scheduler.store.results import changes, feeds, item_history, predecessors
from scheduler.store.schedules import schedules

LOSS = {"lost_requests": ErrorSummary(count=1, cause="HTTP 503"), "usable_responses": 9}


def products(count, price="1"):
    return [{"sku": number, "price": price} for number in range(count)]


def finish(driver, items, **facts):
    running = driver.start()
    running.send(0, *(encode_item(item).decode().removesuffix("\n") for item in items))
    running.report(items=len(items), **facts)
    running.exit(code=0)
    return driver.job(running.job_id)


def window(driver, items, **facts):
    driver.pass_time(hours=1)
    driver.cron()
    return finish(driver, items, **facts)


def queue_now(driver, name):
    driver.do(
        lambda tx: jobs.submit_for_schedule(tx, name, schedules.get(tx, name).spec.job_spec())
    )


def changes_of(driver, job, *kinds):
    earlier = driver.do(predecessors.for_comparison, job)
    batches = changes.between(driver.db, job, earlier, kinds or changes.CERTAIN_CHANGES)
    found = chain(*(batch.changes.values() for batch in batches))
    return [(each["change"], each["key"], each["fields"]) for each in found]


def history_of(driver, job, *key):
    return list(chain(*item_history.read(driver.db, job, key, None, None)))


def export_of(driver, name="s"):
    file = exports.export_schedule(driver.db, name, None, None, "jsonl", bom=False)
    return list(map(json.loads, b"".join(file.chunks).splitlines()))


def loaded_from_feed(driver, name="s"):
    """Return each window's items, as a loader that follows the guide would have them."""
    windows, cursor = {}, None
    while page := driver.do(feeds.read, name, cursor, 7):
        job, complete, items = windows.get(page.job.as_of, (None, False, []))
        if job != page.given_as and (page.complete or not complete):
            windows[page.job.as_of] = job, complete, items = page.given_as, page.complete, []
        if job == page.given_as:
            items += (json.loads(line) for _, line in page.rows)
        cursor = page.rows[-1][0]
    return [items for _, (_, _, items) in sorted(windows.items())]


def run_now(driver, name, items, **facts):
    """Run one schedule by hand a minute later, whatever other schedules there are."""
    driver.pass_time(minutes=1)
    driver.do(
        lambda tx: jobs.submit_for_schedule(tx, name, schedules.get(tx, name).spec.job_spec())
    )
    return finish(driver, items, **facts)
