"""The stored format of a job's items in their order of arrival.

``versions`` has four bytes for each item. It is not compressed, so that SQL can search it. ``rest``
is compressed JSON with the steps between the items' serials, and their volatile values if any
of them has one.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any

from sqlalchemy import ColumnElement, func

from scheduler.store.tables import ItemChunk

ITEMS_PER_CHUNK = 400  # two such chunks fit in one of SQLite's pages
CHUNKS_PER_BATCH = 200
VERSION = struct.Struct("<I")


# An item's serial, its version and its volatile values. A named tuple would double a read's time.
Entry = tuple[int, int, Sequence[str]]


def encode(job_number: int, entries: Sequence[Entry]) -> dict[str, Any]:
    serials, versions, values = zip(*entries, strict=True)
    steps = [later - earlier for earlier, later in pairwise((0, *serials))]
    rest = json.dumps([steps, values if any(values) else []], ensure_ascii=False)
    return {
        "job_number": job_number,
        "last_serial": serials[-1],
        "size": len(entries),
        "versions": b"".join(map(VERSION.pack, versions)),
        "rest": zlib.compress(rest.encode()),
    }


def decode(versions: bytes, rest: bytes) -> list[Entry]:
    steps, values = json.loads(zlib.decompress(rest))
    return list(
        zip(accumulate(steps), decode_versions(versions), values or repeat(()), strict=False)
    )


def decode_versions(versions: bytes) -> Sequence[int]:
    return struct.unpack(f"<{len(versions) // VERSION.size}I", versions)


def values_of(version: int, versions: bytes, rest: bytes) -> list[Sequence[str]]:
    """Return the volatile values of each item of a chunk that has this version."""
    _, values = json.loads(zlib.decompress(rest))
    return [values[at] for at, each in enumerate(decode_versions(versions)) if each == version]


def may_have(dialect: str, version: int) -> ColumnElement[bool]:
    """The same bytes may also occur by chance, across the numbers of two items."""
    find = func.pg_catalog.position if dialect == "postgresql" else func.instr
    return find(ItemChunk.versions, VERSION.pack(version)) > 0
