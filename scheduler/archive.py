"""The scheduler's access to the archive of pages."""

from dataclasses import dataclass
from typing import Self

from crawlplatform.archive import healthcheck
from crawlplatform.archive.storage import Storage, open_storage
from crawlplatform.protocol import ArchiveRef
from scheduler.config import Config

NO_ARCHIVE = "there is no archive; set CRAWL_ARCHIVE_URL on the schedulers, to a folder or a bucket"


@dataclass(frozen=True)
class Archive:
    storage: Storage
    reference: ArchiveRef
    """What nodes need in order to open the same archive."""

    @classmethod
    def open(cls, config: Config) -> Self | None:
        if not config.archive_url:
            return None
        storage = open_storage(config.archive_url)
        return cls(storage, ArchiveRef(url=config.archive_url, mark=healthcheck.prepare(storage)))
