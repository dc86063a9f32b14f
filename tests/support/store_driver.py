"""Calls the store as the API and the loops do, with a clock that the test controls."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from threading import Barrier

from sqlalchemy import Text, select, type_coerce, update

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import AttemptClaim, Exit, FinalReport, Inspection, NodeStatus, Usage
from scheduler.policy.specs import JobSpec, ScheduleSpec
from scheduler.store.cluster import nodes, replicas
from scheduler.store.jobs import attempts, jobs, queue
from scheduler.store.releases import releases
from scheduler.store.results import item_writes, items
from scheduler.store.schedules import schedules, ticks
from scheduler.store.tables import Replica
from tests.support import write_guard

KEY = "k" * 16
# In the future, since some tests mix this time with the real one, by which it must not look old.
START = datetime(2055, 1, 1, 0, 0, 1, tzinfo=UTC)


def race(*calls):
    """Make the calls concurrently, and return each one's result or error."""
    barrier = Barrier(len(calls))

    def make(call):
        barrier.wait()
        try:
            return call()
        except CrawlError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(make, calls))


class StoreDriver:
    def __init__(self, db, now=START):
        self.db = db
        self.now = now
        self.deploy("1")

    def pass_time(self, **delta):
        self.now += timedelta(**delta)

    @contextmanager
    def write(self):
        with self.db.write() as tx:
            tx._now = self.now
            yield tx

    def do(self, step, *args, **kwargs):
        """Call a store function in its own write transaction."""
        with self.write() as tx:
            write_guard.charge_to(getattr(step, "__module__", ""))
            return step(tx, *args, **kwargs)

    def overwrite(self, column, value, **row):
        """Store a raw value, as another version or a bug might."""
        with self.write() as tx:
            statement = update(column.class_).filter_by(**row)
            tx.execute(statement.values({column: type_coerce(value, Text)}))

    def raw(self, column, **row):
        with self.write() as tx:
            text = tx.scalar(
                select(type_coerce(column, Text)).select_from(column.class_).filter_by(**row)
            )
        return json.loads(text)

    def edit(self, column, changes, **row):
        """Change keys of a stored JSON document."""
        self.overwrite(column, json.dumps(self.raw(column, **row) | changes), **row)

    def deploy(self, version, spiders=("shop",), egg=b"egg"):
        staged = releases.stage(self.db, "crawlplatform", version, egg)
        return self.do(
            releases.accept, staged.id, Inspection(spiders=list(spiders), take_tasks=list(spiders))
        )

    def check_in(self, node="n", *, key=KEY, joining=True, slots=10, labels=(), reserved=()):
        fields = {
            "reserved": dict(reserved),
            "key": key,
            "joining": joining,
            "slots": slots,
            "labels": list(labels),
        }
        self.do(nodes.check_in, node, NodeStatus(name=node, url="http://n", attempts=[], **fields))

    def start_replica(self, name, version):
        usage = Usage(cpu_ratio=0, memory=0, memory_available=0, disk=0, disk_free=0)
        replica = Replica(name=name, holder=name, version=version, usage=usage, fingerprints={})
        self.do(replicas.check_in, replica)

    def submit(self, **spec):
        return self.do(jobs.submit, JobSpec(spider="shop", **spec)).id

    def job(self, job_id):
        return self.do(jobs.get, job_id)

    def assign(self):
        with self.write() as tx:
            capacities = nodes.capacities(tx)
            return queue.assign(tx, capacities, queue.candidates(tx, capacities))

    def claim(self, attempt_id, *, node="n", token=None):
        token = token or secrets.token_hex(8)
        claim = AttemptClaim(node_id=node, node_key=KEY, token=token)
        while not self.do(attempts.claim, attempt_id, claim, has_redis=True):
            pass
        return RunningAttempt(self, attempt_id, token)

    def start(self):
        """Assign and claim the only job that is ready."""
        self.check_in()
        [assignment] = self.assign()
        return self.claim(assignment.attempt_id)

    def items(self, job_id):
        rows = self.do(lambda tx: items.page(tx, jobs.get(tx, job_id), 0, 10_000))
        return [line for _, line in rows]

    def attempts(self, job_id):
        return self.do(attempts.for_jobs, [self.job(job_id)])

    def schedule(self, name="s", **spec):
        if spec.get("archive"):  # or a failed job would queue one more
            spec.setdefault("repair", "off")
        spec = ScheduleSpec(**{"spider": "shop", "cron": "0 * * * *", "retries": 0} | spec)
        self.do(lambda tx: schedules.save(tx, name, schedules.resolve(tx, name, spec)))

    def cron(self):
        self.do(ticks.advance, self.do(ticks.schedules_with_work))

    def ticks(self, name="s"):
        """Return a schedule's ticks, oldest first."""
        return self.do(ticks.list_newest, name, since=None, before=None, limit=10_000)[::-1]


class RunningAttempt:
    def __init__(self, driver, attempt_id, token):
        self.driver, self.id, self.token = driver, attempt_id, token
        self.job_id = attempts.job_id_of(attempt_id)

    def send(self, first, *lines):
        with self.driver.write() as tx:
            item_writes.append(tx, attempts.lock_running(tx, self.id, self.token)[0], first, lines)

    def report(self, **facts):
        with self.driver.write() as tx:
            report = FinalReport(close_reason="finished", **facts)
            attempts.record_report(*attempts.lock_running(tx, self.id, self.token), report)

    def exit(self, **ending):
        with self.driver.write() as tx:
            attempts.record_exit(
                tx, *attempts.lock_authenticated(tx, self.id, self.token), Exit(**ending)
            )

    def succeed(self, count=1, **facts):
        self.send(0, *["{}"] * count)
        self.report(items=count, **facts)
        self.exit(code=0)

    def crash(self):
        self.exit(signal="SIGKILL")
