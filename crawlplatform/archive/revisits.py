"""Puts the bodies back into revisit records. Every call blocks."""

from collections.abc import Iterator
from dataclasses import replace

from crawlplatform.archive import records
from crawlplatform.archive.records import ArchivedResponse, Location
from crawlplatform.archive.storage import Storage
from crawlplatform.protocol import MB


def read_whole(storage: Storage, location: Location) -> ArchivedResponse:
    return _with_body(storage, records.decode(storage.read(*location)))


def self_contained(storage: Storage, name: str) -> Iterator[bytes]:
    """Yield a WARC file in pieces, with a response record in place of each revisit."""
    data, piece = storage.read(name), bytearray()
    for archived, offset, length in records.scan(data):
        if archived.replay.body_at:
            piece += records.encode(_with_body(storage, archived))
        else:
            piece += data[offset : offset + length]
        if len(piece) >= MB:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _with_body(storage: Storage, archived: ArchivedResponse) -> ArchivedResponse:
    if (location := archived.replay.body_at) is None:
        return archived
    body = records.decode(storage.read(*location)).body
    return replace(archived, body=body, replay=archived.replay.model_copy(update={"body_at": None}))
