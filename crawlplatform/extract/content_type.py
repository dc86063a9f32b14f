"""Decides, as a browser does, whether a response is an HTML page and which encoding it has."""

import re

from frostwork import encoding as encodings

HEADER_VALUES = re.compile(r'(?:"[^"]*"?|[^,"])+')  # a comma between quotes separates nothing
MEDIA_TYPE = re.compile(r"\s*([^\s;(/]*/[^\s;(]*)")
CHARSET = re.compile(r""";\s*charset=["'\s]*([\w.:-]+)""", re.IGNORECASE)
UNKNOWN_TYPES = ("", "unknown/unknown", "application/unknown")
XML_TYPES = ("text/xml", "application/xml")
SNIFFED_BYTES = 1024
STARTS_AS_HTML = re.compile(
    rb"\s*+(\xef\xbb\xbf)?\s*+<(!doctype html|!--|html|head|title|script|style|iframe"
    rb"|h1|div|font|table|a|b|p)",  # "b" also covers <body> and <br>
    re.IGNORECASE,
)
LONG_ASCII_RUN = re.compile(rb"(?<![ -~\s])([ -~\s]{64})[ -~\s]+([ -~\s]{64})")
XHTML_ROOT = re.compile(rb"""<html\s[^>]*xmlns=["']http://www\.w3\.org/1999/xhtml""")


def media_type(content_type: str) -> str:
    return _parse(content_type)[0]


def is_html_body(content_type: str, body: bytes) -> bool:
    """The body decides only if the header names no type, or names XML."""
    kind, start = media_type(content_type), body[:SNIFFED_BYTES]
    if kind in UNKNOWN_TYPES or kind in XML_TYPES:
        is_xml = kind in XML_TYPES or start.lstrip().startswith(b"<?xml")
        return bool(XHTML_ROOT.search(start) if is_xml else STARTS_AS_HTML.match(start))
    return "html" in kind


def may_be_html(content_type: str) -> bool:
    """Whether the header alone leaves it possible that the body is a page."""
    kind = media_type(content_type)
    return "html" in kind or kind in UNKNOWN_TYPES or kind in XML_TYPES


def encoding_of(content_type: str, body: bytes) -> str:
    """Return the name of a Python codec. The sources are those of the HTML standard, in order."""
    mark = encodings.bom_encoding(body)
    label = (
        (mark and mark[0])
        or encodings.resolve_label(_parse(content_type)[1])
        or encodings.declared_encoding(body)
        or _detect_encoding(body)
    )
    return encodings.codec_name(label) or "cp1252"


def decode(body: bytes, encoding: str) -> str:
    return encodings.decode(body, encoding).removeprefix("\ufeff")


def _parse(content_type: str) -> tuple[str, str]:
    """Return the media type and the charset. Of several types, the last valid one counts."""
    kind = charset = ""
    for value in HEADER_VALUES.findall(content_type):
        if (found := MEDIA_TYPE.match(value)) and found[1] != "*/*":
            named, label = found[1].lower(), CHARSET.search(value)
            kind, charset = named, label[1] if label else charset if named == kind else ""
    return kind, charset


def _detect_encoding(body: bytes) -> str:
    import chardet  # few pages declare no encoding

    # chardet judges by the start of its input, which in a page is often all markup and scripts.
    # So the sample keeps only the ends of each long run of ASCII.
    sample = LONG_ASCII_RUN.sub(rb"\1\2", body)
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True)
    return found["encoding"] or ""
