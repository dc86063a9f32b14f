"""Finds the answer to a request among a job's files."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from warcio.exceptions import ArchiveLoadFailed

from crawlplatform.archive import filenames, records
from crawlplatform.archive.identity import Identity
from crawlplatform.archive.records import Answer, Note
from crawlplatform.archive.storage import Storage
from crawlplatform.client import persist
from crawlplatform.cluster.domain_backoff import is_server_failure

logger = logging.getLogger(__name__)

Place = tuple[str, int, int]  # a file, an offset and a length


@dataclass(slots=True)
class Answers:
    """To one request, which the spider may have made several times."""

    run: str
    is_server_failure: bool
    places: list[Place]


class Reader:
    def __init__(self, storage: Storage, folder: str, on_file: Callable[[], object] = int) -> None:
        """Reads every file once, and keeps where each answer is."""
        self._storage = storage
        self._index: dict[str, dict[str, Answers]] = {}
        self._askers: dict[str, str] = {}
        for name in filenames.current(persist(partial(storage.sizes, folder))):
            self._scan(f"{folder}/{name}")
            on_file()

    def __len__(self) -> int:
        return len(self._index)

    def find(self, identity: Identity) -> Place | None:
        """Repeats of a request get their answers in order, and then the last again."""
        variants = self._index.get(identity.key, {})
        answers = variants.get(identity.variant)
        # A new token stands for the old one, but two never stand for one.
        first = self._askers.setdefault(identity.key, identity.variant)
        if len(variants) == 1 and first == identity.variant:
            [answers] = variants.values()
        if answers is None:
            return None
        return answers.places.pop(0) if len(answers.places) > 1 else answers.places[0]

    def read(self, place: Place) -> Answer:
        """Blocks."""
        return records.decode(persist(partial(self._storage.read, *place)))

    def _scan(self, name: str) -> None:
        data = persist(partial(self._storage.read, name))
        try:
            for note, status, *place in records.scan(data):
                self._enter(note, is_server_failure(status), (name, place[0], place[1]))
        except (*records.DAMAGE, ArchiveLoadFailed, ValueError):
            logger.error("%s is damaged, so the rest of its pages are missing", name)

    def _enter(self, note: Note, trouble: bool, place: Place) -> None:
        variants = self._index.setdefault(note.key, {})
        known = variants.get(note.variant)
        if known and trouble and not known.is_server_failure:
            return
        if known and (known.run, known.is_server_failure) == (note.run, trouble):
            known.places.append(place)
        else:
            variants[note.variant] = Answers(note.run, trouble, [place])
