"""Removes secrets from text that will be logged or shown."""

import base64
import re
from collections.abc import Iterable, Iterator

MASK = "***"
SECRET_NAME = "auth|cookie|credential|key|pass|pwd|secret|session|sig|token"
LOGIN = re.compile(r"(?<=://)[^/?#]*@")
SECRET_PARAMETER = re.compile(rf"([?&;#][^=&;#]*(?:{SECRET_NAME})[^=&;#]*=)[^&;#]*", re.IGNORECASE)
MIN_SECRET_LENGTH = 4  # a shorter secret would match all over a log
MIN_PART_LENGTH = 8
MIN_WORD_LENGTH = 12
# The count is bounded, or a long run of backslashes would make matching very slow.
BACKSLASHES = r"\\{1,4}"
HTML_NAMES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot"}


class Mask:
    """Hides known values, also where they are quoted, escaped or in base64."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._pattern: re.Pattern[str] | None = None
        self.set_secrets(values)

    def set_secrets(self, values: Iterable[str]) -> None:
        parts = sorted({part for value in values for part in _parts(value)}, key=len, reverse=True)
        patterns = ("".join(map(_char_pattern, part)) for part in parts)
        self._pattern = re.compile("|".join(patterns)) if parts else None

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text


mask_job_secrets = Mask()
"""Hides the job's secrets in an attempt's process. In any other process it hides nothing."""


def mask_url(url: str) -> str:
    return SECRET_PARAMETER.sub(rf"\1{MASK}", LOGIN.sub(f"{MASK}@", url, count=1))


def mask_headers(headers: dict[str, str] | None) -> dict[str, str] | None:
    return headers and {
        name: MASK if re.search(SECRET_NAME, name, re.IGNORECASE) else value
        for name, value in headers.items()
    }


def _parts(value: str) -> Iterator[str]:
    """Yield the value and the parts that reveal it: lines, long words, base64 at any alignment."""
    yield from filter(None, (value, value.strip()))
    yield from (word for word in value.split() if len(word) >= MIN_WORD_LENGTH)
    data = value.encode()
    aligned = (data[skip : len(data) - (len(data) - skip) % 3] for skip in range(3))
    parts = [*value.splitlines(), *(base64.b64encode(each).decode() for each in aligned)]
    yield from (part for part in parts if len(part) >= MIN_PART_LENGTH)


def _char_pattern(char: str) -> str:
    """Build a pattern for one character, plain or escaped for a URL, Python, JSON or HTML."""
    if char.isascii() and char.isalnum():
        return char
    data, wide = char.encode(), char.encode("utf-16-be")
    coded = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(rf"{BACKSLASHES}x{byte:02x}" for byte in data),
        "".join(rf"{BACKSLASHES}u{wide[at : at + 2].hex()}" for at in range(0, len(wide), 2)),
        rf"&(?:#0*{ord(char)}|#x{ord(char):x}|{HTML_NAMES.get(char, '#')});",
    ]
    letter = {"\n": "n", "\r": "r", "\t": "t"}.get(char)
    # pprint breaks a long string after a space.
    short = r"""\+| ['"]\n {0,200}['"]""" if char == " " else letter and BACKSLASHES + letter
    plain = rf"\\{{0,3}}{re.escape(char)}"
    return f"(?:(?i:{'|'.join(coded)})|{'|'.join(filter(None, (short, plain)))})"
