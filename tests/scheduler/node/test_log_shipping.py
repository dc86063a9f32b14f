import io
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import UnavailableError
from scheduler.node.log_shipping import LogShipper

LIMIT = 1000


@given(st.lists(st.tuples(st.integers(0, 400), st.booleans()), max_size=8))
def test_the_uploaded_log_is_complete_or_keeps_its_beginning_and_end(steps):
    file, copy, written = io.BytesIO(), bytearray(), b""
    reply_lost = False

    def send(start, data):
        assert start <= len(copy)
        copy[start:] = data
        if reply_lost:
            raise UnavailableError("gone")

    shipper = LogShipper(file, send, limit=LIMIT)
    for number, (size, reply_lost) in enumerate(steps):  # noqa: B007 - send() reads it
        written += bytes([65 + number]) * size
        file.seek(0)
        file.write(written)
        with suppress(UnavailableError):
            shipper.ship()
    reply_lost = False
    shipper.ship(final=True)

    assert len(copy) <= LIMIT
    if len(written) <= 800:
        assert copy == written
    else:
        assert (copy[:300], copy[-500:]) == (written[:300], written[-500:])
        assert b"are left out here" in copy
