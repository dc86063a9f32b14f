"""Finds the archived response to a request in a job's files."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from crawlplatform.archive import filenames, records
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.records import ArchivedResponse, Location, ReplayData
from crawlplatform.archive.revisits import read_whole
from crawlplatform.archive.storage import Storage
from crawlplatform.client import persist
from crawlplatform.cluster.domain_backoff import is_server_failure

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class IndexEntry:
    """Where the responses to one request are. The spider may have made it several times."""

    folder: str
    run: str
    is_server_failure: bool
    locations: list[Location]


class ArchiveReader:
    def __init__(
        self, storage: Storage, *folders: str, on_file: Callable[[], object] = int
    ) -> None:
        """Index where each response is. A later folder's replaces an earlier one's."""
        self._storage = storage
        self._index: dict[str, dict[str, IndexEntry]] = {}
        self._first_variants: dict[str, str] = {}
        for folder in folders:
            for name in filenames.readable(persist(partial(storage.sizes, folder))):
                self._scan(folder, f"{folder}/{name}")
                on_file()

    def __len__(self) -> int:
        return len(self._index)

    def find(self, identity: RequestIdentity) -> Location | None:
        """A repeated request gets its responses in order, and then the last one again."""
        variants = self._index.get(identity.key, {})
        entry = variants.get(identity.variant)
        # A new token may replace the archived one, but two new tokens never share one response.
        first = self._first_variants.setdefault(identity.key, identity.variant)
        if len(variants) == 1 and first == identity.variant:
            [entry] = variants.values()
        if entry is None:
            return None
        return entry.locations.pop(0) if len(entry.locations) > 1 else entry.locations[0]

    def read(self, location: Location) -> ArchivedResponse:
        """This call blocks."""
        return persist(partial(read_whole, self._storage, location))

    def _scan(self, folder: str, name: str) -> None:
        data = persist(partial(self._storage.read, name))
        try:
            for archived, offset, length in records.scan(data):
                failed = is_server_failure(archived.status)
                self._add(folder, archived.replay, failed, Location(name, offset, length))
        except records.DAMAGE:
            logger.error("%s is damaged, so the rest of its pages are missing", name)

    def _add(self, folder: str, replay: ReplayData, failed: bool, location: Location) -> None:
        variants = self._index.setdefault(replay.key, {})
        known = variants.get(replay.variant)
        if known and failed and not known.is_server_failure:
            return
        if known and (known.folder, known.run, known.is_server_failure) == (
            folder,
            replay.run,
            failed,
        ):
            known.locations.append(location)
        else:
            variants[replay.variant] = IndexEntry(folder, replay.run, failed, [location])
