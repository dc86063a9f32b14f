"""Parses request rates such as "10/s" and "1/5s"."""

import re
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator

UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600}
RATE = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?/ ?([1-9][0-9]{0,3})?(s|m|min|h)")


@lru_cache(maxsize=256)
def interval_of(rate: str) -> float:
    """Return the seconds between two requests at this rate."""
    match = RATE.fullmatch(rate.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f'{rate!r} is not a rate; write one like "10/s", "30/min" or "1/5s"')
    interval = int(match[2] or 1) * UNITS[match[3]] / float(match[1])
    if interval > 3600:
        raise ValueError(f'{rate!r} is slower than "1/h", the slowest rate allowed')
    return interval


def _validate(value: object) -> object:
    interval_of(str(value))
    return value


Rate = Annotated[str, BeforeValidator(_validate)]
