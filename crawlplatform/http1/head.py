"""Finds and parses the head of a reply: its status line and its headers."""

import re
from typing import NamedTuple

from crawlplatform.http1 import MalformedReplyError

MAX_HEAD_BYTES = 2**20  # Chromium's limit is a quarter of this
REDIRECTS = (301, 302, 303, 307, 308)

END_OF_HEAD = re.compile(rb"\n\r?\n")
FOLD = re.compile(rb"\r?\n(?=[ \t])")
HEADER = re.compile(rb"[\r\n]([-!#$%&'*+.^_`|~0-9A-Za-z]+)[ \t]*:([^\r\n]*)")
# Only the protocol's name is required. A few stray bytes, such as a byte order mark, may lead it.
STATUS_LINE = re.compile(
    rb"""(?: .{0,4}? HTTP | [A-Z]{1,6}(?=/\d) ) (?: /(?P<major>\d) (?:\.(?P<minor>\d))? )? \S*
    [ \t]* (?P<status>\d{0,9}) [ \t]* (?P<reason>[^\r\n]*)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
BYTES_TO_RECOGNISE = 8


class Head(NamedTuple):
    version: tuple[int, int]
    status: int
    reason: bytes
    headers: list[tuple[bytes, bytes]]
    """Names are in lower case. A line that is not a header is left out."""

    @property
    def is_redirect(self) -> bool:
        return self.status in REDIRECTS and any(self._values(b"location"))

    @property
    def is_chunked(self) -> bool:
        return b"chunked" in self._values(b"transfer-encoding")

    @property
    def has_framing(self) -> bool:
        """Whether the reply itself tells where its body ends."""
        return self.is_chunked or any(map(_is_length, self._values(b"content-length")))

    def content_length(self) -> int | None:
        """Return None if the length is missing or not a number, so the body ends at the close."""
        lengths = {int(each) for each in self._values(b"content-length") if _is_length(each)}
        if len(lengths) > 1:
            raise MalformedReplyError("its Content-Length headers disagree")
        return lengths.pop() if lengths else None

    def _values(self, wanted: bytes) -> list[bytes]:
        lines = [value for name, value in self.headers if name == wanted]
        return [each.strip().lower() for line in lines for each in line.split(b",")]


class HeadReader:
    """Collects bytes until they hold a reply's head. It skips interim (1xx) replies."""

    def __init__(self) -> None:
        self.unread = bytearray()
        """Once a head has been returned, this is the start of the body."""
        self._searched = self._received = 0

    def feed(self, data: bytes) -> Head | None:
        self.unread += data
        self._received += len(data)
        while block := self._take_block():
            if not 100 <= (head := _parse(block)).status < 200:
                return head
        if self._received > MAX_HEAD_BYTES:
            raise MalformedReplyError(f"its headers are larger than {MAX_HEAD_BYTES // 2**20}MB")
        return None

    def finish(self) -> Head | None:
        """The connection has closed early. Return a redirect that lacks only its blank line."""
        if not (self.unread.endswith(b"\n") and STATUS_LINE.match(self.unread)):
            return None
        head = _parse(bytes(self.unread))
        return head if head.is_redirect else None

    def _take_block(self) -> bytes:
        if self.unread[:1].isspace():
            self.unread = self.unread.lstrip()
        start = self.unread[:BYTES_TO_RECOGNISE]
        if len(start) < BYTES_TO_RECOGNISE:
            return b""
        if not STATUS_LINE.match(start):
            raise MalformedReplyError(f"it starts with {bytes(start)!r}, not with a status line")
        if not (end := END_OF_HEAD.search(self.unread, self._searched)):
            self._searched = len(self.unread) - 2
            return b""
        block, self._searched = bytes(self.unread[: end.end()]), 0
        del self.unread[: len(block)]
        return block


def _parse(block: bytes) -> Head:
    line = STATUS_LINE.match(block)
    assert line is not None
    lines = block[line.end() :]
    if b"\n " in lines or b"\n\t" in lines:
        lines = FOLD.sub(b"", lines)
    return Head(
        version=(int(line["major"] or 1), int(line["minor"] or 0)),
        status=int(line["status"] or 0) or 200,  # Chromium shows such a page
        reason=line["reason"],
        headers=[(name.lower(), value.strip()) for name, value in HEADER.findall(lines)],
    )


def _is_length(value: bytes) -> bool:
    return value.isdigit() and len(value) < 100 and int(value) < 2**63
