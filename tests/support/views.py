"""Reads the SQL views, and the API's current items, in a form that can be compared."""

import json

from sqlalchemy import text

from scheduler.services import latest


def query(driver, sql):
    return driver.do(lambda tx: tx.execute(text(sql)).all())


def in_order(pairs):
    return sorted((job, json.dumps(item, sort_keys=True)) for job, item in pairs)


def view(driver, name):
    rows = query(driver, f"SELECT job, item FROM {name} WHERE schedule = 's'")
    return in_order(
        (job, json.loads(item) if isinstance(item, str) else item) for job, item in rows
    )


def current(driver):
    batches = latest.iter_batches(driver.db, latest.find_sources(driver.db, "s"))
    return in_order((job.id, json.loads(line)) for _, job, lines in batches for line in lines)
