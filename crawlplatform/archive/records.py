"""Encodes the result of one request as a WARC record, and decodes it.

The record's type is ``response``, or ``metadata`` if the request was dropped before it was sent.
Data that only a replay needs is in the header Crawl-Replay, as JSON.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.client import responses
from typing import Any

from pydantic import BaseModel
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

HEADER = "Crawl-Replay"
# These describe the body as it was sent, and the archive stores it decoded.
STALE_HEADERS = ("content-length", "transfer-encoding")
DAMAGE = (OSError, EOFError, zlib.error)


class ReplayData(BaseModel):
    key: str
    variant: str
    run: str
    """The attempt and, for a task, the try. A later run's records replace an earlier run's."""
    encoding: str | None = None
    flags: list[str] = []
    screenshot: str | None = None
    redirect: tuple[str, str] | None = None  # the method and URL of the request that followed
    refusal: str | None = None  # why the request was dropped before it was sent
    raw_headers: list[tuple[str, str]] = []
    """The headers that warcio escapes because they are not ASCII. Each character is one byte."""


@dataclass(frozen=True)
class ArchivedResponse:
    url: str
    replay: ReplayData
    status: int = 0
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    time: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)


def encode(archived: ArchivedResponse) -> bytes:
    """Each record is its own gzip member, so files can be joined, and read from any record."""
    warc_headers = {
        "WARC-Date": f"{archived.time:%Y-%m-%dT%H:%M:%S.%fZ}",
        HEADER: archived.replay.model_dump_json(exclude_defaults=True, ensure_ascii=True),
    }
    writer = WARCWriter(buffer := io.BytesIO(), gzip=False, warc_version="1.1")
    writer.write_record(
        writer.create_warc_record(
            archived.url,
            "response" if archived.status else "metadata",
            payload=io.BytesIO(archived.body) if archived.status else None,
            length=len(archived.body),
            warc_headers_dict=warc_headers,
            http_headers=_http_headers(archived) if archived.status else None,
        )
    )
    return gzip.compress(buffer.getvalue(), compresslevel=5)  # warcio's own level 9 is slow


def decode(data: bytes) -> ArchivedResponse:
    plain = gzip.decompress(data)
    # warcio may cut a header that is longer than its buffer, and take the rest for the body.
    record = next(iter(ArchiveIterator(io.BytesIO(plain), block_size=len(plain))))
    http = record.http_headers
    return ArchivedResponse(
        url=record.rec_headers["WARC-Target-URI"],
        replay=_replay_data(record),
        status=_status(record),
        headers=list(http.headers) if http else [],
        body=record.raw_stream.read(),
    )


def scan(data: bytes) -> Iterator[tuple[ReplayData, int, int, int]]:
    """Yield each record's replay data, status, offset and length."""
    records = ArchiveIterator(io.BytesIO(data))
    for record in records:
        if record.rec_headers.get_header(HEADER):
            span = records.get_record_offset(), records.get_record_length()
            yield _replay_data(record), _status(record), *span


def _replay_data(record: Any) -> ReplayData:
    return ReplayData.model_validate_json(record.rec_headers[HEADER])


def _status(record: Any) -> int:
    return int(record.http_headers.get_statuscode()) if record.http_headers else 0


def _http_headers(archived: ArchivedResponse) -> Any:
    headers = [
        (name, re.sub(r"[\r\n]+", " ", value))
        for name, value in archived.headers
        if name.lower() not in STALE_HEADERS
    ]
    headers.append(("Content-Length", str(len(archived.body))))
    status = f"{archived.status} {responses.get(archived.status, 'Unknown')}"
    return StatusAndHeaders(status, headers, protocol="HTTP/1.1")
