"""A volume's index, from which a later job learns what is stored without reading any body.

It is gzipped JSON lines. All of it can be derived from the volume, so a file may lack one.
"""

import gzip
import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from crawlplatform.archive import records
from crawlplatform.archive.records import ArchivedResponse, Location

# The validators that a response may have, and the header that a request sends each one in.
CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class StoredPage(NamedTuple):
    key: str
    """The ``RequestIdentity.key`` of its request."""
    variant: str
    url: str
    record_at: Location
    digest: str
    body_date: str
    body_at: Location
    validators: dict[str, str]
    unchanged_jobs: int | None
    distrusted_jobs: int

    @classmethod
    def of(cls, archived: ArchivedResponse, location: Location) -> Self:
        replay = archived.replay
        return cls(
            replay.key,
            replay.variant,
            archived.url,
            location,
            archived.digest,
            archived.body_date or archived.date,
            replay.body_at or location,
            validators_in(archived.headers),
            replay.unchanged_jobs,
            replay.distrusted_jobs,
        )

    @classmethod
    def parse(cls, line: str | bytes) -> Self:
        page = cls._make(json.loads(line)[: len(cls._fields)])  # a later version may add values
        return page._replace(record_at=Location(*page.record_at), body_at=Location(*page.body_at))

    def dump(self) -> str:
        return json.dumps(self, separators=(",", ":"))


def validators_in(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers if name.lower() in CONDITIONS}


def encode(pages: Iterable[StoredPage]) -> bytes:
    return gzip.compress("".join(f"{page.dump()}\n" for page in pages).encode())


def decode(data: bytes) -> Iterator[StoredPage]:
    return map(StoredPage.parse, gzip.decompress(data).splitlines())


def derive(name: str, warc: bytes) -> Iterator[StoredPage]:
    for archived, offset, length in records.scan(warc):
        if archived.status:
            yield StoredPage.of(archived, Location(name, offset, length))
