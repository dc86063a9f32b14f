"""Decodes the text files that users provide, however an editor saved them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from w3lib.encoding import read_bom

from crawlplatform.errors import InvalidError, TooLargeError

MAX_FILE_BYTES = 8 * 2**20
COMMENT = re.compile(r"(^|\s)#.*")


def encoding_of(data: bytes) -> str:
    """Text is UTF-8 unless a byte order mark says otherwise, as in PowerShell's UTF-16 files."""
    return read_bom(data)[0] or "utf-8"


def decode(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors).removeprefix("\ufeff")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}") from None


def decode_text(data: bytes, source: str) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise TooLargeError(f"{source} is over {MAX_FILE_BYTES // 2**20}MB; split it")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"{source}: line {line} is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def text_or_file(value: str) -> str:
    """Return the text of a variable that holds either a list or the path of a file with one."""
    is_path = re.fullmatch(r"[./~].*|[^\s:@]*\.(txt|csv|list)", value) or os.path.isfile(value)  # noqa: PTH113
    return read_text(Path(value).expanduser()) if is_path else value


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, without comments and blank lines."""
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if entry := COMMENT.sub("", line.replace("\ufeff", "")).strip():
            yield number, entry
