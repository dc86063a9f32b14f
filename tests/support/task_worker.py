"""Plays an attempt that works on tasks, for a ``StoreDriver``."""

import json
from datetime import timedelta

from crawlplatform.protocol import Outcome, TaskExchange, TaskResult, WorkUnit
from scheduler.store.jobs import attempts
from scheduler.store.tasks import task_claims

TIMEOUT = timedelta(minutes=10)
SERVER_ERROR = {"outcome": Outcome.LOST, "cause": "HTTP 500"}


class TaskWorker:
    def __init__(self, running):
        self.running, self.held = running, {}

    def call(self, step, *arguments):
        with self.running.driver.write() as tx:
            return step(
                tx, *attempts.lock_running(tx, self.running.id, self.running.token), *arguments
            )

    def exchange(self, **message):
        holding = [order.position for order in self.held.values()]
        return self.call(task_claims.exchange, TaskExchange(holding=holding, **message), TIMEOUT)

    def claim(self, want=100):
        orders = self.exchange(want=want, idle=not self.held).orders
        self.held |= {order.key: order for order in orders}
        return [order.key for order in orders]

    def result(self, key, outcome=Outcome.USABLE, cause="", *, last=True, items=None, **facts):
        order = self.held.pop(key) if last else self.held[key]
        unit = WorkUnit(
            id=f"task{order.position}",
            url="",
            outcome=outcome,
            cause=cause,
            items=[key] if items is None else items,
            last=last,
        )
        return TaskResult(position=order.position, turn=order.turn, unit=unit, **facts)

    def do(self, *keys, **how):
        self.exchange(results=[self.result(key, **how) for key in keys or list(self.held)])

    def finish(self):
        self.running.report()
        self.running.exit(code=0)


def start_workers(driver):
    driver.pass_time(minutes=1)
    driver.check_in()
    return [TaskWorker(driver.claim(each.attempt_id)) for each in driver.assign()]


def do_tasks(driver, failing=(), failing_once=(), *, worker=None, **fields):
    """Do the queued job's tasks, with an item for each, and return the job."""
    failing_once = set(failing_once)

    def result_for(key):
        if key in failing or key in failing_once:
            failing_once.discard(key)
            return SERVER_ERROR
        return {"items": [json.dumps({"sku": key} | fields)]}

    return work_through(driver, result_for, worker)


def work_through(driver, result_for, worker=None):
    """``result_for`` takes a task's key, and returns the keywords of ``TaskWorker.result``."""
    [worker] = [worker] if worker else start_workers(driver)
    while keys := worker.claim():
        for key in keys:
            worker.do(key, **result_for(key))
        driver.pass_time(seconds=10)
    worker.finish()
    return driver.job(worker.running.job_id)
