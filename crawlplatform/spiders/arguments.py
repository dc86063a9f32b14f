"""Reads a spider's arguments and a task's columns as people and spreadsheets write them.

``task.data`` keeps each heading and cell as the file has it, because spiders read it directly.
"""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from urllib.parse import urlsplit

from crawlplatform.task import Task

# A spreadsheet writes TRUE and FALSE to CSV in its user's language.
TRUE_WORDS = (
    *("true", "yes", "y", "on", "1"),
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "prawda", "истина"),
)
FALSE_WORDS = (
    *("false", "no", "n", "off", "0"),
    *("falsch", "faux", "falso", "onwaar", "falskt", "fałsz", "ложь"),
)
WORD_SEPARATORS = re.compile(r"[\s_\-\u2010-\u2015]+")
NUMBER = re.compile(
    r"""
    \+?
    (?P<whole>
        # Thousands are in groups of three, or of two and then three, as in India.
        (?!0) \d{1,3} (?P<separator>[,.'\u2019\s]) (?: \d{2,3} (?P=separator) )* \d{3}
        | \d+
    )
    (?: (?!(?P=separator)) [.,] (?P<fraction>\d*) )?
    """,
    re.VERBOSE,
)
SCIENTIFIC_NUMBER = re.compile(r"\+?\d+([.,]\d+)?E[+-]?\d{1,2}", re.IGNORECASE)
# Chat programs and word processors add these invisible characters to copied text.
INVISIBLE = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
LIST_MARKER = re.compile(r"^([-*\u2022]|\d+[.)])\s+")
WRAPPED = re.compile(
    r"""
    (?: <(.+)> | \((.+)\)
      | ["'`\u201c\u2018] (.+) ["'`\u201d\u2019]
      | \[[^]]*\] \((.+)\)  # a Markdown link
    ) [,;]?
    """,
    re.VERBOSE,
)
SCHEME = re.compile(r"[a-z][a-z\d+.-]*://|(mailto|tel|data|javascript):(?!\d+(/|$))", re.IGNORECASE)


def column(task: Task | None, name: str) -> object | None:
    """Return the task's value in a column, or None if it has none or the cell is blank.

    ``max_pages`` also finds ``Max Pages`` and ``max-pages``. A heading that is exactly ``name``
    takes precedence. Raises ValueError if two other spellings have different values.
    """
    cells = {
        heading: value.strip() if isinstance(value, str) else value
        for heading, value in (task.data if task else {}).items()
        if _plain(heading) == _plain(name) and value is not None and str(value).strip()
    }
    if name in cells:
        return cells[name]
    if len(set(map(str, cells.values()))) > 1:
        headings = " and ".join(map(repr, cells))
        raise ValueError(f"the columns {headings} give different values for {name}; keep one")
    return next(iter(cells.values()), None)


def whole_number(name: str, value: object, *, minimum: int) -> int:
    """Read ``2``, ``2.0``, ``2,00``, ``1 000`` or ``1E+03``.

    A mark before exactly three digits separates thousands, so ``1,000`` and ``1.000`` are 1000.
    """
    number = Decimal(value) if isinstance(value, float) else _parse_number(str(value).strip())
    if number is None or not number.is_finite() or number != int(number) or number < minimum:
        raise ValueError(f"{name} must be a whole number from {minimum} up, not {value!r}")
    return int(number)


def flag(name: str, value: object) -> bool:
    """Read ``true``, ``yes``, ``on`` or ``1``, or the opposite of one, in any case."""
    word = re.sub(r"(?<=^[01])[.,]0+$", "", str(value).strip().casefold())
    if word not in TRUE_WORDS + FALSE_WORDS:
        raise ValueError(f"{name} must be true or false (or yes or no, 1 or 0), not {value!r}")
    return word in TRUE_WORDS


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Return the allowed word that the value spells, in any case."""
    for word in allowed:
        if _plain(word) == _plain(str(value)):
            return word
    raise ValueError(f"{name} must be {' or '.join(allowed)}, not {value!r}")


def choices(name: str, value: object, allowed: Collection[str]) -> tuple[str, ...]:
    """Read one or more of the allowed words, separated by spaces or commas."""
    words = re.findall(r"[^\s,;]+", str(value)) or [str(value)]
    return tuple(dict.fromkeys(choice(name, word, allowed) for word in words))


def web_address(name: str, value: object) -> str:
    """Read a URL or a domain as people paste it. A domain gets ``https://``."""
    text = LIST_MARKER.sub("", INVISIBLE.sub("", str(value)).strip())
    if wrapped := WRAPPED.fullmatch(text):
        text = next(filter(None, wrapped.groups())).strip()
    text = re.sub(r"^(https?)(:/*|//)(?=\w)", r"\1://", text, flags=re.IGNORECASE)
    if not SCHEME.match(text):
        text = "https://" + re.sub(r"^(//|\*?\.(?=\w))", "", text)
    # A comma can end a path or a query, but not a host.
    text = re.sub(r"^(\w+://[^/?#]+)[,;]$", r"\1", text)
    if not _is_web_address(text):
        raise ValueError(f"{name} must be an address such as https://example.com, not {value!r}")
    return text


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = re.fullmatch(r"""(?!\.)[^\s,;<>"'|*\\]+""", parts.hostname or "")
        return parts.scheme in ("http", "https") and bool(has_host) and parts.port != 0
    except ValueError:
        return False


def _plain(words: str) -> str:
    return WORD_SEPARATORS.sub("", unicodedata.normalize("NFKC", words)).casefold()


def _parse_number(text: str) -> Decimal | None:
    if SCIENTIFIC_NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if found := NUMBER.fullmatch(text):
        digits = re.sub(r"\D", "", found["whole"])
        return Decimal(f"{digits}.{found['fraction'] or 0}")
    return None
