import base64
import html
import json
from pprint import pformat
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.masking import Mask
from crawlplatform.protocol import MB
from scheduler.node.log_masking import output_to

SPELLINGS = [
    str,
    repr,
    json.dumps,
    quote,
    quote_plus,
    html.escape,
    lambda text: repr(text.encode()),
]
ALPHABET = "ab1 '\"\\&%+/.<\n\té€😀"


@given(st.text(ALPHABET, max_size=8), st.sampled_from(SPELLINGS))
def test_a_secret_is_hidden_however_it_is_spelt(middle, spell):
    secret = f"XX{middle}ZZ"

    assert Mask([secret])(spell(secret)).strip("b'\"") == "***"


def test_a_secret_is_hidden_where_pprint_breaks_it_or_it_is_stripped():
    secret = "a long phrase " * 8

    assert "phrase" not in Mask([secret])(pformat({"stat": secret.strip()}))


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_hidden_in_a_basic_login(user):
    header = base64.b64encode(f"{user}:correct horse battery".encode()).decode()

    assert "***" in Mask(["correct horse battery"])(header)


@pytest.mark.parametrize("before", [b"\xff line\n", b"x" * (2 * MB - 3)], ids=["short", "endless"])
def test_a_secret_that_is_written_in_two_halves_is_hidden(tmp_path, before):
    with output_to(tmp_path / "log", ["hunter2"]) as output:
        for piece in (before + b"hun", b"ter2!"):
            output.file.write(piece)
            output.file.flush()
            output.flush(final=False)
        output.flush(final=True)

    assert (tmp_path / "log").read_bytes() == before + b"***!"
