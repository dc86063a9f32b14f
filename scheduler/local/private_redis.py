"""Configures the Redis server of `crawlctl up`, which has a password and saves to disk."""

import json
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from crawlplatform.addresses import at_host
from scheduler.files import make_private_folder, write_private
from scheduler.sockets import free_port, url_of

COMMANDS = ("redis-server", "valkey-server")
NOT_INSTALLED = (
    "redis-server is not installed, so each job has a domain's whole limit to itself, and none can "
    "resume or have several workers. Install it, or set CRAWL_REDIS_URL."
)

# The password goes in this file, because any user can read a command line.
CONFIG = """\
bind {host}
port {port}
requirepass {password}
dir {folder}
appendonly yes
appendfsync everysec
save ""
logfile redis.log
"""


def prepare(folder: Path, host: str, taken: list[int]) -> tuple[list[str], str] | None:
    """Write the configuration. Return Redis's command and URL, or None if it is not installed."""
    if not (program := next(filter(None, map(shutil.which, COMMANDS)), None)):
        return None
    folder = make_private_folder(folder)
    # Reuse the port and password, because attempts on other machines may outlive a restart.
    last = urlsplit(_stop_leftover(folder / "url"))
    port, password = free_port(host, last.port or 0), last.password or secrets.token_hex(24)
    while port in taken:  # reserved for a process that is not listening yet
        port = free_port(host)
    quoted = json.dumps(str(folder), ensure_ascii=False)
    config = CONFIG.format(host=host, port=port, password=password, folder=quoted)
    url = url_of(host, port).replace("http://", f"redis://:{password}@")
    write_private(folder / "redis.conf", config)
    write_private(folder / "url", url)
    return [program, str(folder / "redis.conf")], url


def _stop_leftover(url_file: Path) -> str:
    """Stop the last run's server, and return its URL. No other server has that password."""
    url = ""
    with suppress(OSError, ValueError, redis.RedisError):
        url, once = url_file.read_text(), Retry(NoBackoff(), 0)
        redis.Redis.from_url(at_host(url, "localhost"), socket_timeout=5, retry=once).shutdown()
    return url
