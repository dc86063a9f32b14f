"""Redis as managed services offer it: with a failover, without INFO, or in cluster mode."""

import pytest

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.cluster.connection import ClusterModeError, Connection
from crawlplatform.errors import UnavailableError
from scheduler.metrics import traffic
from tests.support.cluster import clean_environment, run
from tests.support.ports import spare_port
from tests.support.servers import Redis
from tests.support.waiting import until

pytestmark = pytest.mark.servers


@pytest.mark.parametrize("write", ["command", "script", "pipeline"])
def test_a_client_follows_its_address_to_the_new_primary(write):
    with Redis("--unixsocket", "socket") as old, Redis("--unixsocket", "socket") as new:
        # Like a DNS name, the link is followed only when connecting.
        (address := old.folder / "address").symlink_to(old.folder / "socket")
        backend = RedisBackend(Connection(f"unix://{address}"))
        call = {
            "command": lambda: backend.cache.set("key", b"", 60),
            "script": lambda: backend.cache.lock("key", "holder", 60),
            "pipeline": lambda: backend.limiter.block("a.com", 403, 60, "a block page"),
        }[write]
        call()
        address.unlink()
        address.symlink_to(new.folder / "socket")
        Connection(old.url).redis.replicaof("127.0.0.1", new.port)

        with pytest.raises(UnavailableError, match="read only"):
            call()
        call()

        assert new.keys("crawl:*")


@pytest.mark.parametrize(
    "options",
    [
        ("--rename-command", "INFO", ""),
        ("--user", "default", "on", "nopass", "~*", "+@all", "-info"),
    ],
)
def test_metrics_work_without_info(options):
    with Redis(*options) as server:
        metrics = {each.name: each for each in traffic.collect(Connection(server.url), [], [])}

    assert metrics["crawl_redis_up"].samples[0].value == 1
    assert "crawl_redis_memory_bytes" not in metrics


def test_cluster_mode_is_refused_by_name_even_if_one_server_has_every_slot(tmp_path):
    with Redis("--cluster-enabled", "yes", "--cluster-port", str(spare_port())) as server:
        connection = Connection(server.url)
        with pytest.raises(ClusterModeError):
            RedisBackend(connection).ping()
        connection.redis.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        until(lambda: connection.redis.cluster("INFO")["cluster_state"] == "ok")

        env = clean_environment(CRAWL_REDIS_URL=server.url)
        done = run("crawlctl", "serve", "--dir", tmp_path, "--port", "0", env=env)

    assert (
        done.returncode,
        "cluster mode, which is not supported" in " ".join(done.stderr.split()),
    ) == (1, True)
