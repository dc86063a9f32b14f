"""Replies that break the rules of HTTP as real servers do. Most of them hold the same page."""

import gzip
import random
import re
import zlib

import brotli
from scrapy.utils._compression import zstd

from tests.support.raw_site import RESET, ok

WORDS = " ".join(f"{random.Random(n).getrandbits(32):x}" for n in range(300)).encode()
PAGE = b"<html lang=en><title>whole</title><body><p>%s</p><h1>the end</h1></body></html>" % WORDS
HALF, REST = PAGE[:1000], PAGE[1000:]
GZIP = gzip.compress(PAGE)
HTML, LENGTH = b"Content-Type: text/html", b"Content-Length: %d" % len(PAGE)
HOST = re.compile(rb"\nHost: (\S+)")
CHUNKED = b"Transfer-Encoding: chunked"


def raw(*headers, body=PAGE, status=b"HTTP/1.1 200 OK", end=b"\r\n"):
    return end.join([status, HTML, *headers, b"Connection: close", b"", body])


def chunks(size=b"%x", end=b"\r\n", last=b"0\r\n\r\n", parts=(HALF, REST)):
    return b"".join(size % len(part) + end + part + end for part in parts) + last


def coded(name, body):
    return ok(body, b"Content-Encoding: " + name)


def moved(*locations):
    return ok(b"", *(b"Location: " + each for each in locations), status=b"302 Found")


def deflate(wbits, flush=zlib.Z_FINISH, data=PAGE):
    compressor = zlib.compressobj(wbits=wbits)
    return compressor.compress(data) + compressor.flush(flush)


def half(data):
    return data[: len(data) // 2]


HEADERS = {
    "space-in-name": ok(PAGE, b"Cache Control: no-cache"),
    "space-after-name": ok(PAGE, b"Pragma : no-cache"),
    "space-after-needed-name": ok(GZIP, b"Content-Encoding\t : gzip"),
    "empty-name": ok(PAGE, b": value"),
    "brackets-in-name": ok(PAGE, b"X-[a](b): 1"),
    "non-ascii-name": ok(PAGE, b"X-Gr\xf6\xdfe: 1"),
    "non-ascii-value": ok(PAGE, b"X-Town: K\xf6ln", b"X-City: K\xc3\xb6ln"),
    "control-in-value": ok(PAGE, b"X-A: a\x01\x0b\x0c\x7fb"),
    "nul-in-value": ok(PAGE, b"X-A: a\0b"),
    "empty-value": ok(PAGE, b"X-A:", b"Content-Encoding:", b"Transfer-Encoding:"),
    "no-colon": ok(PAGE, b"this is no header"),
    "second-status-line": ok(PAGE, b"HTTP/1.1 404 Not Found", b"HTTP/1.1 200 OK: yes"),
    "folded": ok(GZIP, b"Content-Encoding:", b"\t gzip"),
    "folded-first": raw(LENGTH, status=b"HTTP/1.1 200 OK\r\n X-A: 1"),
    "blank-folded": ok(PAGE, b" ", b"X-A: 1"),
    "bare-lf": raw(LENGTH, end=b"\n"),
    "mixed-line-ends": b"HTTP/1.1 200 OK\n" + HTML + b"\n\r\n" + PAGE,
    "bare-cr": ok(GZIP, b"X-A: 1\rContent-Encoding: gzip"),
    "doubled-cr": ok(PAGE, b"X-A: 1\r"),
    "header-of-21kb": ok(PAGE, b"Content-Security-Policy-Report-Only: " + b"a" * 21_000),
    "header-of-200kb": ok(PAGE, b"X-A: " + b"a" * 200_000),
    "header-of-2mb": ok(PAGE, b"X-A: " + b"a" * 2_000_000),
    "many-headers": ok(PAGE, *(b"X-%d: 1" % n for n in range(3000))),
    "byte-by-byte": [bytes([each]) for each in raw(CHUNKED, body=chunks())],
    "odd-dates": ok(PAGE, b"Date: \xff", b"Expires: -1", b"Retry-After: \xff"),
    "odd-cookies": ok(PAGE, b"Set-Cookie:", b"Set-Cookie: =", b"Set-Cookie: a=1; Max-Age=x"),
    "odd-referrer-policy": ok(PAGE + b" ", b"Referrer-Policy: \xff"),
    "non-ascii-content-type": ok(PAGE, content_type=b"text/html; charset=\xfctf-8"),
}
STATUS_LINES = {
    name: raw(LENGTH, status=line)
    for name, line in {
        "no-reason": b"HTTP/1.1 200",
        "no-space-before-reason": b"HTTP/1.1 200OK",
        "spaces-before-status": b"HTTP/1.1   200  OK",
        "tab-before-status": b"HTTP/1.1\t200\tOK",
        "no-status": b"HTTP/1.1",
        "word-for-status": b"HTTP/1.1 OK",
        "status-with-fraction": b"HTTP/1.1 404.3 Not Found",
        "status-999": b"HTTP/1.1 999 Denied",
        "status-0": b"HTTP/1.1 000 None",
        "lower-case-version": b"http/1.1 200 ok",
        "version-2": b"HTTP/2 200",
        "no-version": b"HTTP 200 OK",
        "non-ascii-reason": b"HTTP/1.1 200 Tr\xe8s bien",
        "blank-line-first": b"\r\nHTTP/1.1 200 OK",
        "two-blank-lines-first": b"\r\n\r\nHTTP/1.1 200 OK",
        "byte-order-mark-first": b"\xef\xbb\xbfHTTP/1.1 200 OK",
        "100-first": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK",
        "103-first": b"HTTP/1.1 102 Wait\n\nHTTP/1.1 103 Hints\r\nA b: c\r\n\r\nHTTP/1.1 200 OK",
        "another-protocol": b"ICY 200 OK",
    }.items()
} | {"no-head": PAGE}
LENGTHS = {
    "no-length": raw(),
    "length-twice": raw(LENGTH, LENGTH),
    "length-as-list": raw(LENGTH + b", %d" % len(PAGE)),
    "two-lengths": raw(LENGTH, b"Content-Length: 1000"),
    "empty-length": raw(b"Content-Length:"),
    "negative-length": raw(b"Content-Length: -1"),
    "signed-length": raw(b"Content-Length: +1000"),
    "word-for-length": raw(b"Content-Length: unknown"),
    "length-with-semicolon": raw(LENGTH + b";"),
    "length-past-64-bits": raw(b"Content-Length: " + b"9" * 30),
    "bytes-after-body": raw(LENGTH, body=PAGE + b"\r\nmore"),
    "length-and-chunks": raw(b"Content-Length: 7", b"Content-Length: 8", CHUNKED, body=chunks()),
}
CHUNKS = {
    "chunked-in-capitals": raw(b"Transfer-Encoding: Chunked", body=chunks(b"%X")),
    "chunked-twice": raw(CHUNKED, CHUNKED, body=chunks()),
    "chunked-as-list": raw(b"Transfer-Encoding: identity, chunked", body=chunks()),
    "identity-transfer": raw(b"Transfer-Encoding: identity", LENGTH),
    "unknown-transfer": raw(b"Transfer-Encoding: binary"),
    "padded-chunk-size": raw(CHUNKED, body=chunks(b"%08x   ")),
    "chunk-extension": raw(CHUNKED, body=chunks(b'%x ;a="\\b"' + b"c" * 2000)),
    "chunks-with-bare-lf": raw(CHUNKED, body=chunks(end=b"\n", last=b"0\n\n")),
    "trailers": raw(CHUNKED, body=chunks(last=b"0\r\nA b: c\r\nno colon\r\n\r\n")),
    "no-line-after-last-chunk": raw(CHUNKED, body=chunks(last=b"0\r\n")),
    "chunks-in-http-1.0": raw(CHUNKED, body=chunks(), status=b"HTTP/1.0 200 OK"),
    "no-chunks-in-http-1.0": raw(CHUNKED, status=b"HTTP/1.0 200 OK"),
    "no-chunks": raw(CHUNKED, body=PAGE + b"\r\n"),
    "wrong-chunk-size": raw(CHUNKED, body=b"3e0\r\n" + PAGE + b"\r\n0\r\n\r\n"),
}
CODINGS = {
    "gzip": coded(b"GZip", GZIP),
    "x-gzip": coded(b"x-gzip", GZIP),
    "deflate": coded(b"deflate", deflate(15)),
    "raw-deflate": coded(b"deflate", deflate(-15)),
    "brotli": coded(b"br", brotli.compress(PAGE)),
    "zstd": coded(b"zstd", zstd.compress(PAGE)),
    "zstd-in-two-frames": coded(b"zstd", zstd.compress(HALF) + zstd.compress(REST)),
    "gzip-in-two-members": coded(b"gzip", gzip.compress(HALF) + gzip.compress(REST)),
    "two-codings": coded(b"gzip, br", brotli.compress(GZIP)),
    "bytes-after-gzip": coded(b"gzip", GZIP + b"\r\n<!-- cached -->"),
    "bytes-after-deflate": coded(b"deflate", deflate(15) + b"\r\n"),
    "bytes-after-brotli": coded(b"br", brotli.compress(PAGE) + b"\r\n"),
    "gzip-without-checksum": coded(b"gzip", GZIP[:-8]),
    "gzip-with-wrong-checksum": coded(b"gzip", GZIP[:-8] + bytes(8)),
    "deflate-without-checksum": coded(b"deflate", deflate(15)[:-4]),
    "deflate-with-wrong-checksum": coded(b"deflate", deflate(15)[:-4] + bytes(4)),
    "gzip-never-finished": coded(b"gzip", deflate(31, zlib.Z_SYNC_FLUSH)),
    "identity-coding": coded(b"identity", PAGE),
    "charset-as-coding": coded(b"UTF-8", PAGE),
    "non-ascii-coding": coded(b"\xff", PAGE),
    "gzip-and-unknown-coding": coded(b"gzip, none", GZIP),
    "gzip-named-twice": coded(b"gzip, gzip", GZIP),
    "text-named-gzip": coded(b"gzip", PAGE),
    "text-named-deflate": coded(b"deflate", PAGE),
    "gzip-named-deflate": coded(b"deflate", GZIP),
    "noise-named-gzip": coded(b"gzip", random.Random(1).randbytes(500)),
    "noise-in-unknown-coding": coded(b"compress", random.Random(1).randbytes(500)),
}
LOCATIONS = {
    "utf-8-location": moved("/to/köln?q=é".encode()),
    "latin-1-location": moved(b"/to/k\xf6ln?q=\xe9"),
    "spaces-in-location": moved(b"/to/a b?c d  "),
    "tab-in-location": moved(b"/to/t\tab"),
    "backslashes-in-location": moved(b"\\to\\back?a\\b"),
    "dots-in-location": moved(b"../../to/./x/%2e%2e/dots"),
    "percent-in-location": moved(b"/to/100%?a=%zz"),
    "scheme-alone-in-location": lambda head: moved(b"http:/%s/to" % HOST.search(head)[1]),
    "empty-segment-in-location": moved(b"to//empty"),
    "location-twice": moved(b"/to/twice", b"/to/twice"),
    "two-locations": moved(b"/to/first", b"/to/second"),
    "location-then-empty-one": moved(b"/to/filled", b""),
    "invalid-location": moved(b"http://[bad/"),
    "redirect-with-bad-gzip": ok(
        b"\0\1", b"Location: /to/bad-gzip", b"Content-Encoding: gzip", status=b"301 Moved"
    ),
    "redirect-with-cut-body": raw(
        b"Location: /to/cut-body", LENGTH, body=HALF, status=b"HTTP/1.1 302 Found"
    ),
    "redirect-without-last-chunk": raw(
        b"Location: /to/no-chunk", CHUNKED, body=b"", status=b"HTTP/1.1 302 Found"
    ),
    "redirect-without-blank-line": b"HTTP/1.1 302 Found\r\nLocation: /to/no-blank-line\r\n",
}
TRUNCATED = {
    "cut-head": b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Le",
    "cut-body": raw(LENGTH, body=HALF),
    "cut-chunk": raw(CHUNKED, body=half(chunks())),
    "cut-between-chunks": raw(CHUNKED, body=chunks(parts=[HALF], last=b"")),
    "cut-by-reset": [raw(body=HALF), RESET],
    "cut-gzip": coded(b"gzip", half(GZIP)),
    "cut-gzip-without-length": raw(b"Content-Encoding: gzip", body=half(GZIP)),
    "cut-gzip-after-flush": coded(b"gzip", deflate(31, zlib.Z_SYNC_FLUSH, HALF)),
    "cut-deflate": coded(b"deflate", half(deflate(15))),
    "cut-brotli": coded(b"br", half(brotli.compress(PAGE))),
    "cut-zstd": coded(b"zstd", half(zstd.compress(PAGE))),
}
WHOLE_BUT_UNFINISHED = {
    "length-too-large": raw(b"Content-Length: %d" % (len(PAGE) + 9)),
    "no-last-chunk": raw(CHUNKED, body=chunks(last=b"")),
    "reset-after-body": [raw(), RESET],
}
REPLIES = {
    **HEADERS,
    **STATUS_LINES,
    **LENGTHS,
    **CHUNKS,
    **CODINGS,
    **LOCATIONS,
    **TRUNCATED,
    **WHOLE_BUT_UNFINISHED,
}
