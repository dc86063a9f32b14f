"""Encodes the result of one request as a WARC record, and decodes it.

The record's type is ``response``, or ``metadata`` if the request was dropped before it was sent.
It is ``revisit`` if an earlier job has stored the same body. Data that only the platform needs is
in a header of its own, as JSON.
"""

import gzip
import io
import re
import zlib
from base64 import b32encode
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha1
from http.client import responses
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field
from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

HEADER = "Crawl-Replay"
# Version 0.1.0 skips a record that lacks HEADER. It would take a revisit for an empty page.
REVISIT_HEADER = "Crawl-Revisit"
# These describe the body as it was sent, and the archive stores it decoded.
STALE_HEADERS = ("content-length", "transfer-encoding")
DAMAGE = (OSError, EOFError, zlib.error, ArchiveLoadFailed, ValueError)


class Location(NamedTuple):
    """Where a record is in the archive."""

    file: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+/[0-9.-]+\.warc\.gz$")]
    offset: int
    length: int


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
    body_at: Location | None = None
    """In a revisit, the record that has the body."""
    unchanged_jobs: int | None = None
    """In how many jobs in a row the site answered 304. None if the body cannot stand in for one."""
    distrusted_jobs: int = 0
    """For how many more jobs its host gets no conditional request, as its validators were wrong."""


@dataclass(frozen=True)
class ArchivedResponse:
    url: str
    replay: ReplayData
    status: int = 0
    headers: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    time: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    digest: str = field(default="", compare=False)
    """The body's ``payload_digest``, if that is known."""
    body_date: str = field(default="", compare=False)
    """In a revisit, the WARC-Date of the record that has the body."""

    @property
    def date(self) -> str:
        return f"{self.time:%Y-%m-%dT%H:%M:%S.%fZ}"

    def exact_headers(self) -> dict[str, list[bytes]]:
        """Return each header's values as the site sent them."""
        escaped = {name for name, _ in self.replay.raw_headers}
        pairs = [(name, value.encode()) for name, value in self.headers if name not in escaped]
        pairs += ((name, value.encode("latin-1")) for name, value in self.replay.raw_headers)
        found: dict[str, list[bytes]] = {}
        for name, value in pairs:
            found.setdefault(name, []).append(value)
        return found


def payload_digest(body: bytes) -> str:
    """SHA-1 in base 32 is what other WARC tools expect."""
    return f"sha1:{b32encode(sha1(body, usedforsecurity=False).digest()).decode()}"


def encode(archived: ArchivedResponse) -> bytes:
    """Each record is its own gzip member, so files can be joined, and read from any record."""
    writer = WARCWriter(buffer := io.BytesIO(), gzip=False, warc_version="1.1")
    writer.write_record(_as_record(writer, archived))
    return gzip.compress(buffer.getvalue(), compresslevel=5)  # warcio's own level 9 is slow


def decode(data: bytes) -> ArchivedResponse:
    plain = gzip.decompress(data)
    # warcio may cut a header that is longer than its buffer, and take the rest for the body.
    record = next(iter(ArchiveIterator(io.BytesIO(plain), block_size=len(plain))))
    return replace(_without_body(record), body=record.raw_stream.read())


def scan(data: bytes) -> Iterator[tuple[ArchivedResponse, int, int]]:
    """Yield each record without its body, with its offset and its length."""
    records = ArchiveIterator(io.BytesIO(data))
    for record in records:
        if _replay_json(record):
            yield _without_body(record), records.get_record_offset(), records.get_record_length()


def _as_record(writer: Any, archived: ArchivedResponse) -> Any:
    url, is_revisit = archived.url, archived.replay.body_at is not None
    replay = archived.replay.model_dump_json(exclude_defaults=True, ensure_ascii=True)
    headers = {"WARC-Date": archived.date, REVISIT_HEADER if is_revisit else HEADER: replay}
    if not archived.status:
        return writer.create_warc_record(url, "metadata", length=0, warc_headers_dict=headers)
    both = {"http_headers": _http_headers(archived), "warc_headers_dict": headers}
    if is_revisit:
        return writer.create_revisit_record(url, archived.digest, url, archived.body_date, **both)
    headers["WARC-Payload-Digest"] = archived.digest or payload_digest(archived.body)
    payload = io.BytesIO(archived.body)
    return writer.create_warc_record(url, "response", payload, len(archived.body), **both)


def _without_body(record: Any) -> ArchivedResponse:
    own, http = record.rec_headers, record.http_headers
    return ArchivedResponse(
        url=own["WARC-Target-URI"],
        replay=ReplayData.model_validate_json(_replay_json(record)),
        status=int(http.get_statuscode()) if http else 0,
        headers=list(http.headers) if http else [],
        time=datetime.fromisoformat(own["WARC-Date"]),
        digest=own.get_header("WARC-Payload-Digest", ""),
        body_date=own.get_header("WARC-Refers-To-Date", ""),
    )


def _replay_json(record: Any) -> str:
    return str(record.rec_headers[HEADER] or record.rec_headers[REVISIT_HEADER] or "")


def _http_headers(archived: ArchivedResponse) -> Any:
    headers = [
        (name, re.sub(r"[\r\n]+", " ", value))
        for name, value in archived.headers
        if name.lower() not in STALE_HEADERS
    ]
    if not archived.replay.body_at:
        headers.append(("Content-Length", str(len(archived.body))))
    status = f"{archived.status} {responses.get(archived.status, 'Unknown')}"
    return StatusAndHeaders(status, headers, protocol="HTTP/1.1")
