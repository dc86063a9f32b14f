"""Faults that kill or freeze a process, and faults of Redis."""

import signal
from contextlib import suppress

import psutil
from redis import Redis

from tests.chaos.deployment import EPHEMERAL
from tests.chaos.faults.recovery import Recovery
from tests.support.cluster import browser_parts, is_fork_server, owned_by

MAX_FREEZE_SECONDS = 25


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
    if not (node := run.pick(run.nodes)):
        return None
    own = [each for each in attempts(run) if runs_on(each, node) and run.is_available(each)]
    return freeze(run, [node, *own], [node.process, *own], watch=run.pick(own))


def power_cut(run):
    if node := run.pick(run.nodes):
        send(signal.SIGKILL, *[each for each in attempts(run) if runs_on(each, node)])
    return kill(run, node)


def kill_node(run):
    return kill(run, run.pick(run.nodes))


def replace_node(run):
    """Drain the ephemeral node, or take its machine away, and start a node with a new id."""
    if not (node := run.pick([run.cluster.nodes[EPHEMERAL]])):
        return None

    def start_another():
        node.kill()
        (node.folder / node.name / "node-id").unlink(missing_ok=True)
        node.start()

    if run.random.random() < 0.3:
        send(signal.SIGKILL, node.process, *[each for each in attempts(run) if runs_on(each, node)])
    else:
        node.process.terminate()
    return Recovery(
        [node], start_another, after=40, or_when=lambda: node.process.poll() is not None
    )


def freeze_node(run):
    node = run.pick(run.nodes)
    return node and freeze(run, [node], [node.process])


def kill_scheduler(run):
    return kill(run, run.pick(run.cluster.schedulers))


def freeze_leader(run):
    leader = run.pick([run.cluster.leader()])
    return leader and freeze(run, [leader], [leader.process])


def crash_database(run):
    return kill(run, run.pick([run.cluster.database]))


def crash_redis(run):
    return kill(run, run.pick([run.cluster.redis]))


def wipe_redis(run):
    if run.is_available(run.cluster.redis):
        run.cluster.redis.wipe()
        return Recovery([])
    return None


def freeze_redis(run):
    redis = run.pick([run.cluster.redis])
    return redis and freeze(run, [redis], [redis.process])


def evict_frontier_key(run):
    redis = run.pick([run.cluster.redis])
    if not redis or not (key := run.pick(sorted(redis.keys("crawl:*:job:*")))):
        return None
    with Redis.from_url(redis.url) as client:
        client.delete(key)
    return Recovery([])


def kill_fork_server(run):
    target = run.pick(filter(is_fork_server, processes_of_nodes(run)))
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
    return list(filter(is_runner, processes_of_nodes(run)))


def processes_of_nodes(run):
    found = sorted(owned_by(run.cluster.owner), key=lambda each: each.pid)
    return [each for each in found if any(runs_on(each, node) for node in run.nodes)]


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
