import asyncio
from urllib.parse import unquote_to_bytes, urlencode

import pytest
from fastapi import Request
from hypothesis import given, settings
from hypothesis import strategies as st
from urllib3 import encode_multipart_formdata

from crawlplatform.errors import InvalidError
from scheduler.api.forms import MULTIPART, URLENCODED, read_form

ENCODERS = {
    "urlencoded": lambda fields: (urlencode(fields).encode(), URLENCODED),
    "multipart field": encode_multipart_formdata,
    "multipart file": lambda fields: encode_multipart_formdata(
        [(name, ("a.egg", value)) for name, value in fields]
    ),
}


def read(body, content_type, *, query=b"", chunk_size=65536):
    chunks = (body[start : start + chunk_size] for start in range(0, len(body), chunk_size))

    async def receive():
        chunk = next(chunks, b"")
        return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

    headers = [(b"content-type", content_type.encode())]
    request = Request({"type": "http", "headers": headers, "query_string": query}, receive)
    return asyncio.run(read_form(request))


@pytest.mark.parametrize("encoding", ENCODERS)
@settings(max_examples=25)
@given(egg=st.binary(), texts=st.lists(st.text(), max_size=3), chunk_size=st.integers(20, 200))
def test_values_arrive_unchanged(encoding, egg, texts, chunk_size):
    fields = [("egg", egg), *(("größe", text) for text in texts)]

    form = read(*ENCODERS[encoding](fields), chunk_size=chunk_size)

    assert (form.data("egg"), form.texts("größe")) == (egg, texts)


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_value_may_be_over_a_megabyte(encoding):
    egg = bytes(range(256)) * 4200

    assert read(*ENCODERS[encoding]([("egg", egg)])).data("egg") == egg


def test_what_curl_leaves_unquoted_is_kept():
    form = read("a=é;b=1+1&empty=&c=100%".encode(), URLENCODED)

    assert {name: form.texts(name) for name in form} == {
        "a": ["é;b=1 1"],
        "empty": [""],
        "c": ["100%"],
    }


@given(st.text("%+=_ \r\n\t03aFg"))
def test_any_text_is_unquoted_as_urllib_does_it(quoted):
    form = read(f"a={quoted}".encode(), URLENCODED)

    assert form.data("a") == unquote_to_bytes(quoted.replace("+", " "))


def test_the_body_comes_before_the_query_string():
    assert read(b"a=1", URLENCODED, query=b"a=2").texts("a") == ["1", "2"]


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        (b"a=1&" * 1001, URLENCODED, "over 1,000 fields"),
        (b"%ff=1", URLENCODED, "a field's name: it is not valid UTF-8"),
        (b"a=1", MULTIPART, "not a valid form"),
        (b"--x\r\nbad header\r\n\r\n", f"{MULTIPART}; boundary=x", "not a valid form"),
        (
            b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n1',
            f"{MULTIPART}; boundary=x",
            "last boundary is missing",
        ),
    ],
    ids=["too many", "name", "no boundary", "header", "cut short"],
)
def test_a_bad_form_is_refused(body, content_type, expected):
    with pytest.raises(InvalidError, match=expected):
        read(body, content_type)
