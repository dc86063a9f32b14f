"""Gives a schedule a long history quickly, by copying one real job instead of running each."""

import json
from itertools import islice

from sqlalchemy import inspect

from scheduler.policy.fill_rates import FillRates
from scheduler.policy.states import Reason, State
from scheduler.store.results import item_writes
from scheduler.store.tables import Job

RUNS_PER_WRITE = 50
FAILED = {
    "state": State.FAILED,
    "reason": Reason.NO_ITEMS,
    "complete": False,
    "crawl_complete": False,
}


def add_past_runs(driver, like, runs):
    """``runs`` has pairs of a time and its items. A run without items is a failed job."""
    columns = {each.key: getattr(like, each.key) for each in inspect(Job).column_attrs}
    columns |= {"number": None, "items": 0, "next_serial": 0, "fill_rates": FillRates()}
    runs = iter(runs)
    while batch := list(islice(runs, RUNS_PER_WRITE)):
        with driver.write() as tx:
            for at, found in batch:
                times = dict.fromkeys(["as_of", "created_at", "started_at", "finished_at"], at)
                own = {
                    "id": f"{like.schedule}-{at:%Y%m%d%H%M}",
                    **times,
                    **({} if found else FAILED),
                }
                tx.add(job := Job(**columns | own))
                tx.flush()
                item_writes.append(tx, job, 0, list(map(json.dumps, found)))
