"""Rates as people write them."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600}
RATE = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?/ ?([1-9][0-9]{0,3})?(s|m|min|h)")


@lru_cache(maxsize=256)
def interval_of(rate: str) -> float:
    """The seconds between two requests."""
    match = RATE.fullmatch(rate.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f'{rate!r} is not a rate; write one like "10/s", "30/min" or "1/5s"')
    interval = int(match[2] or 1) * UNITS[match[3]] / float(match[1])
    if interval > 3600:
        raise ValueError(f'{rate!r} is slower than "1/h", which is the least')
    return interval


def _checked(value: object) -> object:
    interval_of(str(value))
    return value


Rate = Annotated[str, BeforeValidator(_checked)]
