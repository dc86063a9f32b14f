import gzip
import io
import random
import zlib

import brotli
import pytest

from crawlplatform.http1 import MalformedReplyError
from crawlplatform.http1.compression import TooLargeError, decompress, zstd

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress}
PACKERS["zstd"] = zstd.compress
TEXT = random.Random(1).randbytes(300).hex().encode()

each_coding = pytest.mark.parametrize("coding", PACKERS)


@each_coding
@pytest.mark.parametrize("body", [b"a", TEXT * 400, random.Random(1).randbytes(140_000)], ids=len)
def test_a_whole_body_is_read_with_or_without_bytes_after_it(coding, body):
    packed = PACKERS[coding](body)

    assert (
        decompress(packed, [coding], 0) == decompress(packed + b"\n", [coding], 0) == (body, True)
    )


@each_coding
def test_no_part_of_a_body_is_called_whole(coding):
    packed = PACKERS[coding](TEXT)

    for length in range(1, len(packed)):
        try:
            body, is_whole = decompress(packed[:length], [coding], 0)
        except MalformedReplyError:
            continue
        assert body == TEXT or not is_whole, length


@each_coding
def test_the_limit_is_exact(coding):
    packed = PACKERS[coding](bytes(100_000))

    assert decompress(packed, [coding], 100_000) == (bytes(100_000), True)
    with pytest.raises(TooLargeError):
        decompress(packed, [coding], 99_999)


def test_the_optional_fields_of_a_gzip_header_are_skipped():
    with gzip.GzipFile("page.html", "wb", fileobj=(named := io.BytesIO())) as file:
        file.write(TEXT)
    every_field = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\2\0\0\0name\0comment\0CS"

    assert decompress(named.getvalue(), ["gzip"], 0) == (TEXT, True)
    assert decompress(every_field + gzip.compress(TEXT)[10:], ["gzip"], 0) == (TEXT, True)
