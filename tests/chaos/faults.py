"""The faults of a storm. Each does its damage and returns a Cure, or None if it found no victim.

To add one, write the function and give it a weight in FAULTS.
"""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from crawlplatform.errors import CrawlError
from tests.support.cluster import browser_parts, is_fork_server, owned_by

LONGEST_FREEZE_SECONDS = 25


@dataclass
class Cure:
    victims: list
    """No other fault touches these until the cure has been applied."""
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


def kill_attempt(storm):
    if attempt := storm.pick(attempts(storm)):
        send(signal.SIGKILL, attempt)
        return Cure([attempt])
    return None


def freeze_attempt(storm):
    attempt = storm.pick(attempts(storm))
    return attempt and freeze(storm, [attempt], [attempt], watch=attempt)


def freeze_machine(storm):
    """A node and all its attempts, as when a virtual machine is suspended."""
    if not (node := storm.pick(storm.cluster.nodes.values())):
        return None
    own = [each for each in attempts(storm) if belongs(each, node) and storm.is_well(each)]
    return freeze(storm, [node, *own], [node.process, *own], watch=storm.pick(own))


def power_cut(storm):
    if node := storm.pick(storm.cluster.nodes.values()):
        send(signal.SIGKILL, *[each for each in attempts(storm) if belongs(each, node)])
    return kill(storm, node)


def kill_node(storm):
    return kill(storm, storm.pick(storm.cluster.nodes.values()))


def freeze_node(storm):
    node = storm.pick(storm.cluster.nodes.values())
    return node and freeze(storm, [node], [node.process])


def kill_scheduler(storm):
    return kill(storm, storm.pick(storm.cluster.schedulers))


def freeze_leader(storm):
    leader = storm.pick([storm.cluster.leader()])
    return leader and freeze(storm, [leader], [leader.process])


def crash_database(storm):
    return kill(storm, storm.pick([storm.database]))


def crash_redis(storm):
    return kill(storm, storm.pick([storm.redis]))


def wipe_redis(storm):
    if storm.is_well(storm.redis):
        storm.redis.wipe()
        return Cure([])
    return None


def kill_fork_server(storm):
    victim = storm.pick(
        sorted(filter(is_fork_server, owned_by(storm.cluster.owner)), key=lambda each: each.pid)
    )
    return victim and (send(signal.SIGKILL, victim) or Cure([victim]))


def kill_chromium(storm):
    return kill_browser_part(storm, "chromium")


def kill_driver(storm):
    return kill_browser_part(storm, "driver")


def kill_browser_part(storm, kind):
    if victim := storm.pick(browser_parts(storm.cluster.owner)[kind]):
        send(signal.SIGKILL, victim)
        return Cure([victim])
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


def kill(storm, service):
    if service is None:
        return None
    service.kill()
    return Cure([service], service.start, after=storm.chance.uniform(0, 5))


def freeze(storm, victims, processes, watch=None):
    """An attempt is thawed at the worst moment: as its replacement reaches the same item."""
    send(signal.SIGSTOP, *processes)
    cure = Cure(victims, lambda: send(signal.SIGCONT, *processes), storm.chance.uniform(1, 10))
    if watch and storm.chance.random() < 0.7:
        cure.deadline += LONGEST_FREEZE_SECONDS
        cure.or_when = overtaken(storm, watch)
    return cure


def overtaken(storm, attempt):
    job_id, reached = None, 0

    def check():
        nonlocal job_id, reached
        if not (job_id := job_id or job_of(storm, attempt)):
            return True  # its attempt has ended, or it was frozen before its pid was reported
        job = storm.quick.job(job_id)
        if job["spec"]["workers"] > 1:
            return all(
                each["finished_at"] for each in job["attempts"] if each["pid"] == attempt.pid
            )
        last = job["attempts"][-1]
        if last["pid"] == attempt.pid:
            reached = job["items"]
        return job["finished_at"] or (last["pid"] != attempt.pid and job["items"] >= reached)

    return check


def job_of(storm, attempt):
    for job in storm.quick.all("/api/jobs", state="running"):
        if any(each["pid"] == attempt.pid for each in job["attempts"]):
            return job["id"]
    return None


def attempts(storm):
    found = [each for each in owned_by(storm.cluster.owner) if mark(each) and is_runner(each)]
    return sorted(found, key=lambda each: each.pid)


def is_runner(process):
    with suppress(psutil.Error):
        return "python" in process.name() and not is_fork_server(process)
    return False


def mark(process):
    return process.info["environ"].get("CRAWL_PROCESS_TREE", "")


def belongs(attempt, node):
    return mark(attempt).split("|")[0].endswith(f"/{node.name}")


def send(number, *processes):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
