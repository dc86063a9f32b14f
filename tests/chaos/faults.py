"""The faults that a chaos run injects.

Each is a function that returns a Recovery, or None if it found no target. To add a fault, write the
function and give it a weight in FAULTS.
"""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from crawlplatform.errors import CrawlError
from tests.support.cluster import browser_parts, is_fork_server, owned_by

MAX_FREEZE_SECONDS = 25


@dataclass
class Recovery:
    """How and when to undo a fault."""

    targets: list
    """No other fault picks these until the recovery has been applied."""
    apply: Callable[[], object] = lambda: None
    after: float = 0
    """Seconds from now."""
    or_when: Callable[[], bool] = lambda: False

    def __post_init__(self):
        self.deadline = time.monotonic() + self.after

    def is_due(self):
        with suppress(CrawlError):
            return time.monotonic() > self.deadline or self.or_when()
        return False


def kill_attempt(run):
    if attempt := run.pick(attempts(run)):
        send(signal.SIGKILL, attempt)
        return Recovery([attempt])
    return None


def freeze_attempt(run):
    attempt = run.pick(attempts(run))
    return attempt and freeze(run, [attempt], [attempt], watch=attempt)


def freeze_machine(run):
    """Freeze a node and all its attempts, as when a virtual machine is suspended."""
    if not (node := run.pick(run.cluster.nodes.values())):
        return None
    own = [each for each in attempts(run) if runs_on(each, node) and run.is_available(each)]
    return freeze(run, [node, *own], [node.process, *own], watch=run.pick(own))


def power_cut(run):
    if node := run.pick(run.cluster.nodes.values()):
        send(signal.SIGKILL, *[each for each in attempts(run) if runs_on(each, node)])
    return kill(run, node)


def kill_node(run):
    return kill(run, run.pick(run.cluster.nodes.values()))


def freeze_node(run):
    node = run.pick(run.cluster.nodes.values())
    return node and freeze(run, [node], [node.process])


def kill_scheduler(run):
    return kill(run, run.pick(run.cluster.schedulers))


def freeze_leader(run):
    leader = run.pick([run.cluster.leader()])
    return leader and freeze(run, [leader], [leader.process])


def crash_database(run):
    return kill(run, run.pick([run.database]))


def crash_redis(run):
    return kill(run, run.pick([run.redis]))


def wipe_redis(run):
    if run.is_available(run.redis):
        run.redis.wipe()
        return Recovery([])
    return None


def kill_fork_server(run):
    target = run.pick(
        sorted(filter(is_fork_server, owned_by(run.cluster.owner)), key=lambda each: each.pid)
    )
    return target and (send(signal.SIGKILL, target) or Recovery([target]))


def kill_chromium(run):
    return kill_browser_part(run, "chromium")


def kill_driver(run):
    return kill_browser_part(run, "driver")


def kill_browser_part(run, kind):
    if target := run.pick(browser_parts(run.cluster.owner)[kind]):
        send(signal.SIGKILL, target)
        return Recovery([target])
    return None


FAULTS = {
    kill_attempt: 3,
    freeze_attempt: 3,
    freeze_machine: 3,
    power_cut: 1,
    kill_node: 2,
    freeze_node: 1,
    kill_scheduler: 2,
    freeze_leader: 2,
    crash_database: 1,
    crash_redis: 1,
    wipe_redis: 1,
    kill_fork_server: 1,
    kill_chromium: 2,
    kill_driver: 2,
}


def kill(run, service):
    if service is None:
        return None
    service.kill()
    return Recovery([service], service.start, after=run.random.uniform(0, 5))


def freeze(run, targets, processes, watch=None):
    """Freeze the processes for a while.

    A watched attempt usually resumes at the worst time: as its replacement reaches the same item.
    """
    send(signal.SIGSTOP, *processes)
    recovery = Recovery(
        targets, lambda: send(signal.SIGCONT, *processes), run.random.uniform(1, 10)
    )
    if watch and run.random.random() < 0.7:
        recovery.deadline += MAX_FREEZE_SECONDS
        recovery.or_when = overtaken_check(run, watch)
    return recovery


def overtaken_check(run, attempt):
    """Return a function that says whether the attempt's replacement has caught up with it."""
    job_id, reached = None, 0

    def check():
        nonlocal job_id, reached
        if not (job_id := job_id or job_of(run, attempt)):
            return True  # its attempt has ended, or it was frozen before its pid was reported
        job = run.impatient_api.job(job_id)
        if job["spec"]["workers"] > 1:
            return all(
                each["finished_at"] for each in job["attempts"] if each["pid"] == attempt.pid
            )
        last = job["attempts"][-1]
        if last["pid"] == attempt.pid:
            reached = job["items"]
        return job["finished_at"] or (last["pid"] != attempt.pid and job["items"] >= reached)

    return check


def job_of(run, attempt):
    for job in run.impatient_api.all("/api/jobs", state="running"):
        if any(each["pid"] == attempt.pid for each in job["attempts"]):
            return job["id"]
    return None


def attempts(run):
    found = [each for each in owned_by(run.cluster.owner) if process_tag(each) and is_runner(each)]
    return sorted(found, key=lambda each: each.pid)


def is_runner(process):
    with suppress(psutil.Error):
        return "python" in process.name() and not is_fork_server(process)
    return False


def process_tag(process):
    return process.info["environ"].get("CRAWL_PROCESS_TREE", "")


def runs_on(attempt, node):
    return process_tag(attempt).split("|")[0].endswith(f"/{node.name}")


def send(number, *processes):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
