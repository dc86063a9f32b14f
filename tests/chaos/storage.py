"""Checks the compacted items and the stored changes, through the database and the API."""

import json
from collections import Counter
from contextlib import closing

from sqlalchemy import text

from scheduler.store.database import Database
from tests.chaos.workload import KEYED

UNFINISHED = """
    SELECT id FROM jobs WHERE awaits_compaction AND finished_at IS NOT NULL
    UNION SELECT id FROM jobs JOIN comparisons ON job_number = number WHERE queue IS NOT NULL"""


def query(cluster, sql, **values):
    with closing(Database(cluster.database_url)) as db, db.read() as tx:
        return tx.execute(text(sql), values).all()


def unfinished_jobs(cluster):
    return [job_id for (job_id,) in query(cluster, UNFINISHED)]


def count_compacted(cluster):
    return query(cluster, "SELECT count(*) FROM jobs WHERE is_compacted")[0][0]


def check_storage(cluster):
    yield from (f"job {each} is not compacted or compared" for each in unfinished_jobs(cluster))
    left = "SELECT DISTINCT id FROM jobs JOIN items ON job_number = number WHERE is_compacted"
    yield from (f"job {each} is compacted, and still has rows" for (each,) in query(cluster, left))
    for name in KEYED:
        yield from (f"{name}: {problem}" for problem in check_views(cluster, name))


def check_views(cluster, name):
    def lines(path):
        return list(map(json.loads, b"".join(cluster.api.stream(path)).splitlines()))

    def has_predecessor(job):
        """After a step of the clock, the first job to have run need not be the first in time."""
        return "Crawl-Compared-With" in cluster.api.send("GET", f"/api/jobs/{job}/changes").headers

    def view(columns, of):
        sql = f"SELECT {columns} FROM {of} WHERE schedule = :name"
        return Counter(map(tuple, query(cluster, sql, name=name)))

    exported = lines(f"/api/schedules/{name}/export")
    if view("job, item ->> 'title'", "crawl_items") != Counter(
        (each["_job"], each["title"]) for each in exported
    ):
        yield "the view crawl_items is not its export"
    compared = filter(has_predecessor, {each["_job"] for each in exported})
    changes = {(job, each["key"]) for job in compared for each in lines(f"/api/jobs/{job}/changes")}
    if set(view("job, item_key", "crawl_changes")) != changes:
        yield "the view crawl_changes is not its jobs' changes"
