"""What a site sees of a limit of 10 requests a second when the network delays and loses packets.

python -m benchmarks.packet_loss

It runs only on Linux, in a network namespace of its own.
"""

import asyncio
import fcntl
import io
import os
import random
import struct
import tempfile
import threading
from bisect import bisect_left
from contextlib import closing, redirect_stdout
from pathlib import Path

from tests.chaos.network import enter_own_namespaces, ip
from tests.support.cluster import Api, Cluster
from tests.support.servers import Redis
from tests.support.timed_site import TimedSite

NEAR, FAR = "10.98.0.1", "10.98.0.2"
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
ONE_WAY_SECONDS = 0.02
RATE, JOBS, PAGES = 10, 4, 150


class LossyLink:
    """Makes NEAR reachable as FAR, by sending each packet back with its addresses swapped."""

    def __init__(self) -> None:
        self.loss = 0.0
        self._random = random.Random(1)
        self._device = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._device, TUNSETIFF, struct.pack("16sH22x", b"lossy", IFF_TUN | IFF_NO_PI))
        ip(f"address add {NEAR}/24 dev lossy")
        ip("link set lossy up")
        self._loop = asyncio.new_event_loop()
        self._loop.add_reader(self._device, self._reflect)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _reflect(self) -> None:
        packet = os.read(self._device, 65536)
        if packet[0] >> 4 == 4 and self._random.random() >= self.loss:  # IPv4
            swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
            self._loop.call_later(ONE_WAY_SECONDS, os.write, self._device, swapped)


def measure(api: Api) -> str:
    with closing(TimedSite(NEAR)) as site:
        site.fill(PAGES)
        args = {"sites": site.url.replace(NEAR, FAR), "count": PAGES}
        for job in [api.submit("many", args=args) for _ in range(JOBS)]:
            api.wait(job, seconds=300)
    times = site.times()[1:]  # without robots.txt, which all jobs wait for
    counts = [bisect_left(times, time + 1) - index for index, time in enumerate(times)]
    share = (len(times) - 1) / (times[-1] - times[0]) / RATE
    over = sum(count > RATE for count in counts)
    return (
        f"{share:.1%} of the rate used. Busiest second: {max(counts)}. "
        f"{over} of {len(times)} requests begin a second that is over the limit."
    )


def main() -> None:
    enter_own_namespaces()
    ip("link set lo up")
    link, results = LossyLink(), []
    with Redis() as redis, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), CRAWL_REDIS_URL=redis.url)
        with redirect_stdout(io.StringIO()), cluster:
            cluster.add_node("a", slots=JOBS)
            cluster.api.deploy("testbed")
            cluster.api.limit(FAR, rate=f"{RATE}/s", concurrency=4)
            for link.loss in (0, 0.01, 0.05):
                results.append(f"{link.loss:.0%} of packets lost: {measure(cluster.api)}")
    print(*results, sep="\n")


if __name__ == "__main__":
    main()
