"""Records that this replica is alive, whether or not it leads."""

import zlib
from pathlib import Path

from crawlplatform import __version__
from scheduler.config import Config
from scheduler.loops.leadership import Leadership
from scheduler.services.self_checks import SelfChecks
from scheduler.store.cluster import replicas
from scheduler.store.tables import Replica
from scheduler.usage import UsageMeter
from scheduler.vault import Vault


class ReplicaHeartbeat:
    def __init__(
        self, leader: Leadership, checks: SelfChecks, config: Config, vault: Vault, folder: Path
    ) -> None:
        self._leader, self._loops = leader, checks.loops
        self._gauge = UsageMeter(checks.database_disk.folder or folder)
        shared = {
            "CRAWL_SECRET_KEY": vault.fingerprint,
            "CRAWL_ALERT_URLS": sorted(channel.name for channel in config.alert_urls),
            # Replicas may use different addresses for the same server.
            "CRAWL_REDIS_URL": bool(config.redis_url),
            "CRAWL_ARCHIVE_URL": bool(config.archive_url),
        }
        self._fingerprints = {name: zlib.crc32(str(each).encode()) for name, each in shared.items()}

    def run_once(self) -> None:
        replica = Replica(
            name=self._leader.name,
            holder=self._leader.holder,
            version=__version__,
            usage=self._gauge.read(),
            fingerprints=self._fingerprints,
            stopped_loops=self._loops.stopped(),
        )
        with self._leader.lease_db.write() as tx:
            tx.is_routine = True
            replicas.check_in(tx, replica)

    def leave(self) -> None:
        with self._leader.lease_db.write() as tx:
            replicas.remove(tx, self._leader.name)
