import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.http1 import MalformedReplyError
from crawlplatform.http1.chunks import ChunkReader
from crawlplatform.http1.head import HeadReader
from tests.support.odd_replies import REPLIES, chunks

SHORT_REPLIES = [each for each in REPLIES.values() if isinstance(each, bytes) and len(each) < 9000]
PIECES = [b"HTTP/1.1", b" ", b"200", b"100", b"\r", b"\n", b":", b"a", b"0", b";", b"\xff", b"\t"]


def read(*parts):
    """Return the head and the body of a reply that arrives in these parts, or the error."""
    reader, parts = HeadReader(), iter(parts)
    try:
        head = next(filter(None, map(reader.feed, parts)), None)
        body = [bytes(reader.unread), *parts]
        if head and head.is_chunked:
            decoder = ChunkReader()
            body = [piece for part in body for piece in decoder.feed(part)]
    except MalformedReplyError as error:
        return str(error)
    return head, b"".join(body)


def test_headers_are_read_as_chromium_reads_them():
    head, body = read(
        b"\r\nhttp/1.0  404Gone\nPragma : no-cache\r\nCache Control: no\r\nno colon\r\n"
        b"X-Long: a,\r\n b\r\nX-One: 1\rX-Town: K\xf6ln \r\n\r\nbody"
    )

    assert (head.version, head.status, head.reason, body) == ((1, 0), 404, b"Gone", b"body")
    assert dict(head.headers) == {
        b"pragma": b"no-cache",
        b"x-long": b"a, b",
        b"x-one": b"1",
        b"x-town": b"K\xf6ln",
    }


@given(st.sampled_from(SHORT_REPLIES), st.integers(1, 40))
def test_the_result_does_not_depend_on_how_the_bytes_arrive(reply, size):
    assert read(*(reply[at : at + size] for at in range(0, len(reply), size))) == read(reply)


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_bytes_give_a_result_or_the_one_error(pieces):
    assert read(*pieces) == read(b"".join(pieces)) or isinstance(read(*pieces), str)


def test_no_start_of_a_chunked_body_is_taken_for_all_of_it():
    body = chunks(parts=[b"0\r\n", b"\r\n0\r\n\r\n"], last=b"0\r\n")

    for length in range(len(body) + 1):
        list((reader := ChunkReader()).feed(body[:length]))
        assert reader.has_last_chunk is (length == len(body))


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"", b"\r\n"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\n", b"A: b\r\n"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"0"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"A: b\r\n"),
    ],
)
def test_what_is_not_body_cannot_go_on_for_ever(start, repeated):
    block = repeated * (2**16 // len(repeated))

    assert read(start, *[block] * 18).endswith(("larger than 1MB", "too long"))
