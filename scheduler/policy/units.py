"""Durations, sizes and counts as people write them: "90s", "15m", "512MB"."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache

SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
BYTES = {"b": 1, "kb": 2**10, "mb": 2**20, "gb": 2**30, "tb": 2**40}
MAX_DURATION = timedelta(days=3650)

_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]{1,6})?) ?([a-z]+) ?"


@lru_cache(maxsize=256)
def parse_duration(text: str) -> timedelta:
    seconds = _total(text, SECONDS)
    if seconds is None:
        raise ValueError(f'{text!r} is not a duration; write one like "90s", "15m", "2h" or "7d"')
    if not 1 <= seconds <= MAX_DURATION.total_seconds():
        raise ValueError(f"{text!r} is out of range; use between 1s and {MAX_DURATION.days}d")
    return timedelta(seconds=seconds)


def parse_size(text: str) -> int:
    size = _total(text, BYTES)
    if size is None or not 1 <= size < 2**60:
        raise ValueError(f'{text!r} is not a size; write one like "512MB" or "1.5GB"')
    return int(size)


def show_duration(duration: timedelta) -> str:
    """Format a duration to the second, in at most two units."""
    rest = max(0, round(duration.total_seconds()))
    parts = []
    for unit in ("d", "h", "m", "s"):
        amount, rest = divmod(rest, SECONDS[unit])
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts[:2]) or "0s"


def show_size(size: int) -> str:
    unit = next((unit for unit in reversed(BYTES) if size >= BYTES[unit]), "b")
    return f"{round(size / BYTES[unit], 1):g}{unit.upper()}"


def show_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def first_few(texts: Sequence[str], limit: int) -> list[str]:
    """Return the first texts, followed by "and 3 more" if there are others."""
    rest = len(texts) - limit
    return [*texts[:limit], f"and {rest:,} more"] if rest > 0 else list(texts)


def show_names(names: Sequence[str], limit: int) -> str:
    """Return "a, b", or "a, b and 3 more"."""
    few = first_few(names, limit)
    return " ".join([", ".join(few[:limit]), *few[limit:]])


def show_share(share: float) -> str:
    """Format a share as a percentage, which is 0% or 100% only if the share is exactly that."""
    if 0 < share < 0.01:
        return "<1%"
    return (
        f"{min(math.floor(share * 1000 + 1e-9) / 10, 99.9):g}%"
        if 0.99 < share < 1
        else f"{share:.0%}"
    )


def _total(text: str, units: dict[str, int]) -> float | None:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    parts = re.findall(_AMOUNT, text)
    if any(unit not in units for _, unit in parts):
        return None
    return sum(float(amount) * units[unit] for amount, unit in parts)
