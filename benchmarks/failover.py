"""The time until another scheduler leads, after kill -9 or SIGSTOP of the leader.

python -m benchmarks.failover
"""

import io
import signal
import statistics
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.servers import PostgreSQL
from tests.support.waiting import until

ROUNDS = 5


def fail_over(cluster: Cluster, number: signal.Signals, phase: float) -> float:
    leader = cluster.leader()
    time.sleep(phase)  # so each round hits a different point between lease renewals
    leader.signal(number)
    began = time.monotonic()
    until(lambda: cluster.leader() is not leader)
    seconds = time.monotonic() - began
    leader.kill()
    leader.start()
    for url in cluster.urls:
        cluster.wait_for_scheduler(url)
    return seconds


def main() -> None:
    with PostgreSQL() as server, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), schedulers=2, CRAWL_DATABASE_URL=server.new_database())
        with redirect_stdout(io.StringIO()), cluster:
            results = {
                number: [fail_over(cluster, number, n / ROUNDS) for n in range(ROUNDS)]
                for number in (signal.SIGKILL, signal.SIGSTOP)
            }
    for number, times in results.items():
        print(f"{number.name}: median {statistics.median(times):.1f} s, max {max(times):.1f} s")


if __name__ == "__main__":
    main()
