"""CPU time and memory of whole process trees, and a cluster to measure."""

import io
import math
import tempfile
import time
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path

import psutil

from scheduler.local.eggs import ensure_built_in
from tests.support.cluster import Api, Cluster
from tests.support.eggs import entry_points, zipped
from tests.support.servers import PostgreSQL, Redis

PEERS = Path(__file__).parent / "peers"
MB = 2**20


def tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def cpu_seconds(*pids):
    """Return the CPU time of these processes and their descendants, including reaped ones."""
    total = 0
    for process in (each for pid in pids for each in tree(pid)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def pss(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def percentile(values, share):
    return sorted(values)[math.ceil(share * len(values)) - 1]


def met_or_missed(holds):
    return "met" if holds else "MISSED"


def peer_egg():
    files = {f"peer/{path.name}": path.read_bytes() for path in (PEERS / "peer").glob("*.py")}
    files["EGG-INFO/PKG-INFO"] = "Metadata-Version: 2.1\nName: peer\nVersion: 1\n"
    return zipped(files | entry_points("peer"))


@contextmanager
def platform(*, slots=8, nodes=1, schedulers=1, postgresql=False, **env):
    """Yield a cluster with Redis, the built-in project and the peer project.

    Its ``servers`` attribute lists the pids of all its servers.
    """
    with ExitStack() as stack:
        servers = [redis := stack.enter_context(Redis())]
        if postgresql:
            servers.append(database := stack.enter_context(PostgreSQL()))
            env["CRAWL_DATABASE_URL"] = database.new_database()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(
            folder, schedulers=schedulers, CRAWL_REDIS_URL=redis.url, **env
        ).__enter__()
        stack.callback(_close_quietly, cluster)
        cluster.api = Api(cluster.urls, cluster.token, timeout=600)
        for number in range(nodes):
            cluster.add_node(f"node-{number}", slots=slots)
        ensure_built_in(cluster.api)
        cluster.api.deploy("peer", peer_egg())
        cluster.redis = redis
        parts = (*servers, *cluster.schedulers, *cluster.nodes.values())
        cluster.servers = [part.process.pid for part in parts]
        yield cluster


def wait_for_success(api, job_id):
    """Poll rarely, because answering counts towards the scheduler's CPU time."""
    while not (job := api.job(job_id))["finished_at"]:
        time.sleep(2)
    assert job["state"] == "succeeded", f"{job['message']}\n{api.log(job_id)[-3000:]}"
    return job


def _close_quietly(cluster):
    with redirect_stdout(io.StringIO()):
        cluster.__exit__()
