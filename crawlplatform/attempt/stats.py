"""Turns Scrapy's stats into a bounded set of JSON values that has no secrets."""

import datetime
import json
import re
import reprlib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any

from crawlplatform.masking import MASK, SECRET_NAME, mask_job_secrets, mask_url
from crawlplatform.protocol import MAX_STATS, Stats

MAX_BYTES = 64 * 1024
MAX_TEXT_LENGTH = 200
MAX_NUMBER = 2**63
MAX_DEPTH = 3
OMITTED_STAT = "crawl/stats_omitted"
# If there are too many stats, these are kept first.
STANDARD = re.compile(
    r"(crawl|downloader|dupefilter|feedexport|httpcache|httperror|log_count|memusage|retry"
    r"|robotstxt|scheduler|spider_exceptions)/|(elapsed|file|finish|item|response|start)s?_[a-z_/]+$"
)
HOLDS_SECRET = re.compile(SECRET_NAME, re.IGNORECASE)


def snapshot(stats: Mapping[Any, Any]) -> Stats:
    found = dict(_flatten(stats))
    standard = {name: None for name in found if STANDARD.match(name)}
    others = (name for name in found if name not in standard)
    kept: Stats = {}
    taken, room = 0, MAX_BYTES
    for name in islice(chain(standard, others), MAX_STATS - 1):
        entry = {_text(name): _value(name, found[name])}
        if (room := room - len(json.dumps(entry))) < 0:
            break
        kept, taken = kept | entry, taken + 1
    return kept | ({OMITTED_STAT: len(found) - taken} if taken < len(found) else {})


def _flatten(
    stats: Mapping[Any, Any], prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Any]]:
    for key, value in list(stats.items()):  # the project's threads may add to it
        if isinstance(value, Mapping) and depth < MAX_DEPTH:
            yield from _flatten(value, f"{prefix}{key}/", depth + 1)
        else:
            yield f"{prefix}{key}", value


def _value(name: str, value: Any) -> bool | int | float | str | None:
    match value:
        case None | bool():
            return value
        case datetime.date():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case Integral() if abs(int(value)) < MAX_NUMBER:
            return int(value)
        case Decimal() if value.is_nan():
            return None
        case Integral():
            return None
        case Real() | Decimal():
            return float(value) if abs(float(value)) < MAX_NUMBER else None  # NaN too
        case _ if HOLDS_SECRET.search(name):
            return MASK
        case str():
            return _text(value)
        case _:
            return _text(_short_repr.repr(value))


def _text(text: str) -> str:
    """Mask before cutting, so that the cut cannot leave half of a secret."""
    words = mask_job_secrets(text[: 50 * MAX_TEXT_LENGTH]).split(" ")
    return " ".join(map(mask_url, words))[:MAX_TEXT_LENGTH]


_short_repr = reprlib.Repr()
_short_repr.maxstring = _short_repr.maxother = 50 * MAX_TEXT_LENGTH
_short_repr.maxdict = 0  # its keys could mark its values as secret
