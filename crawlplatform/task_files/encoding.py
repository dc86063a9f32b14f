"""Decides which encoding a task file is read in."""

import codecs
import io
import math
import re
from typing import IO

from w3lib.encoding import read_bom, resolve_encoding

from crawlplatform.errors import InvalidError

SAMPLE_BYTES = 2**16
MAX_LINE_LENGTH = 2**20
# Each further candidate makes a short file more likely to be misread, so rare ones are left out.
CANDIDATES = (
    *("utf-8", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp874", "cp866", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# One or two accents fit several encodings: "Peña" in Windows-1252 is "Peńa" in Windows-1250.
# chardet has no setting for a preferred encoding, but Western words in the sample decide such a tie
# for Windows-1252. They are Spanish, which is the language that chardet most often misreads.
WESTERN_CONTEXT = b"Estas son las filas de una lista.\n"
NON_ASCII_BYTES_PER_CONTEXT = 25
MAX_CONTEXTS = 100  # chardet scores only the start of its input
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f]")  # chardet would call the sample binary
UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")


def choose_encoding(file: IO[bytes], stated: str = "") -> str:
    """Return the stated encoding, or else the one that the file declares or appears to have."""
    start = file.read(SAMPLE_BYTES)
    file.seek(0)
    wanted = _look_up(stated) if stated else ""
    if declared := read_bom(start)[0]:
        if wanted and not declared.startswith(re.sub(r"-(sig|le|be)$", "", wanted)):
            raise InvalidError(
                f"its byte order mark says that it is {declared}, not {stated}; leave encoding out"
            )
        return declared
    if wanted.startswith("utf-16"):
        if b"\0" not in start:  # every line ending would have one
            raise InvalidError(f"it is not {stated}; leave encoding out, or name another")
        return "utf-16-le" if wanted == "utf-16" else wanted
    sample = _non_ascii_lines(file)
    encoding = wanted or _detect(sample)
    if not encoding.startswith("utf-8"):
        _refuse_utf8(sample, encoding)
    return encoding


def _look_up(name: str) -> str:
    """Resolve a name as browsers do, so that "latin1" also covers the euro sign."""
    try:
        codec = resolve_encoding(name) or re.sub(r"(?i)^win(dows)?[ -]?(?=\d)", "cp", name)
        "\n".encode(codec)  # base64 and the like are codecs, but not for text
    except (LookupError, ValueError):
        raise InvalidError(
            f"there is no encoding {name[:40]!r}; set encoding to a name such as utf-8, "
            "windows-1251 or shift_jis"
        ) from None
    return _usual_name(codec)


def _detect(sample: bytes) -> str:
    import chardet  # here, because attempts import this module and never read a task file

    repeats = math.ceil(sum(byte > 127 for byte in sample) / NON_ASCII_BYTES_PER_CONTEXT)
    text = WESTERN_CONTEXT * min(repeats, MAX_CONTEXTS) + sample
    found = chardet.detect(text, include_encodings=CANDIDATES, max_bytes=len(text) + 1)
    if not found["encoding"]:
        raise InvalidError("its encoding cannot be told; set encoding, or save it as UTF-8")
    return _usual_name(found["encoding"])


def _usual_name(codec: str) -> str:
    return re.sub(r"^cp(?=125\d$)", "windows-", codecs.lookup(codec).name)


def _non_ascii_lines(file: IO[bytes]) -> bytes:
    """Return the first lines that show the encoding, which may be the last of a large file."""
    text, sample = io.TextIOWrapper(file, "latin-1"), bytearray()
    while len(sample) < SAMPLE_BYTES and (line := text.readline(MAX_LINE_LENGTH)):
        if not line.isascii():
            sample += CONTROL_CHARACTERS.sub("", line).encode("latin-1")
    text.detach().seek(0)
    return bytes(sample)


def _refuse_utf8(sample: bytes, encoding: str) -> None:
    """Refuse text that is wholly or mostly UTF-8, which another encoding would silently garble."""
    text = sample.decode("utf-8", "surrogateescape")
    invalid = len(UNDECODED_BYTE.findall(text))
    valid = len(re.findall(r"[^\x00-\x7f]", text)) - invalid
    if valid and not invalid:
        raise InvalidError(f"it is UTF-8, not {encoding}; leave encoding out")
    if valid >= invalid > 0:
        line = next(filter(UNDECODED_BYTE.search, text.split("\n")))
        shown = UNDECODED_BYTE.sub("?", line)[:60]
        raise InvalidError(
            f"its encoding cannot be read: it is mostly UTF-8, but not in {shown!r}; "
            "correct that line, and save it as UTF-8"
        )
