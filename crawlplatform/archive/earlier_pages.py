"""The pages that a schedule's earlier jobs have archived, and which of them a job may rely on."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from crawlplatform.archive import filenames, index, records
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.index import StoredPage
from crawlplatform.archive.storage import Storage
from crawlplatform.client import persist
from crawlplatform.domains import host_of
from crawlplatform.errors import NotFoundError
from crawlplatform.protocol import EarlierArchives

logger = logging.getLogger(__name__)


class EarlierPages:
    """There may be millions, so they are kept in a temporary SQLite file and not in memory."""

    def __init__(
        self, storage: Storage, archives: EarlierArchives, on_file: Callable[[], object]
    ) -> None:
        self._archives, self._db = archives, sqlite3.connect("")
        self._distrusted_hosts: set[str] = set()
        self._db.execute("CREATE TABLE pages (key, age, page)")
        for age, folder in enumerate(archives.folders):
            for pages in _read_folder(storage, folder):
                rows = ((page.key, age, page.dump()) for page in pages)
                self._db.executemany("INSERT INTO pages VALUES (?, ?, ?)", rows)
                for page in filter(lambda page: page.distrusted_jobs > age, pages):
                    self.distrust(page)
                on_file()
        self._db.execute("CREATE INDEX by_key ON pages (key, age)")

    def find(self, key: str) -> list[StoredPage]:
        """Return the responses to a request, in the newest job that has any."""
        newest = "SELECT min(age) FROM pages WHERE key = :key"
        query = f"SELECT page FROM pages WHERE key = :key AND age = ({newest}) LIMIT 100"
        return [StoredPage.parse(line) for (line,) in self._db.execute(query, {"key": key})]

    def may_refer_to(self, page: StoredPage) -> bool:
        """An old body is stored again, so that its folder can expire. Pages take turns at that."""
        limit = self._archives.oldest_body + self._archives.spread * _fraction(page)
        return filenames.job_created_at(page.body_at.file) >= limit

    def to_revalidate(self, identity: RequestIdentity, full_fetch_every: int) -> StoredPage | None:
        """Return the page that a 304 may stand for, or None if it must be fetched in full."""
        found = self.find(identity.key)
        # One request had several answers, as it may in several sessions. A 304 cannot tell which.
        if len({each.digest for each in found}) != 1:
            return None
        page = found[-1]
        if page.unchanged_jobs is None or not page.validators:
            return None
        # With another token, it may be another user's page, and only an ETag would show that.
        if page.variant != identity.variant and "etag" not in page.validators:
            return None
        limit = int(full_fetch_every * (1 + _fraction(page)) / 2)
        is_trusted = page.unchanged_jobs < limit and host_of(page.url) not in self._distrusted_hosts
        return page if is_trusted else None

    def distrust(self, page: StoredPage) -> None:
        """Fetch the pages of this page's host in full."""
        self._distrusted_hosts.add(host_of(page.url))


def _read_folder(storage: Storage, folder: str) -> Iterator[list[StoredPage]]:
    """Yield the pages of each file. One that cannot be read only costs its pages' savings."""
    names = persist(partial(storage.sizes, folder))
    for name in filenames.readable(names):
        path = f"{folder}/{name}"
        try:
            if filenames.index_name(name) in names:
                yield list(index.decode(persist(partial(storage.read, filenames.index_name(path)))))
            else:
                yield list(index.derive(path, persist(partial(storage.read, path))))
        except (*records.DAMAGE, NotFoundError) as error:
            logger.warning("The pages of %s are fetched and stored again: %s", path, error)


def _fraction(page: StoredPage) -> float:
    """A number from 0 to 1 that is fixed for each page."""
    return zlib.crc32(page.key.encode()) / 2**32
