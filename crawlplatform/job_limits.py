"""The Scrapy settings that a job may make stricter than its project's, but never looser."""

import math
from enum import Enum, auto


class LimitKind(Enum):
    MINIMUM = auto()
    MAXIMUM = auto()  # Scrapy reads 0 as unlimited
    SWITCH = auto()  # on is stricter than off

    def parse(self, value: object) -> float:
        if self is LimitKind.SWITCH:
            return str(value).lower() in ("1", "true")
        number = float(str(value))
        return int(number) if number.is_integer() else number

    def loosens(self, requested: float, current: float) -> bool:
        if self is LimitKind.MAXIMUM:
            return (requested or math.inf) > (current or math.inf)
        return requested < current


LIMITS = {
    "AUTOTHROTTLE_ENABLED": LimitKind.SWITCH,
    "CLOSESPIDER_ERRORCOUNT": LimitKind.MAXIMUM,
    "CLOSESPIDER_ITEMCOUNT": LimitKind.MAXIMUM,
    "CLOSESPIDER_PAGECOUNT": LimitKind.MAXIMUM,
    "CLOSESPIDER_TIMEOUT": LimitKind.MAXIMUM,
    "CONCURRENT_REQUESTS": LimitKind.MAXIMUM,
    "CONCURRENT_REQUESTS_PER_DOMAIN": LimitKind.MAXIMUM,
    "CRAWL_MAX_PAGES": LimitKind.MAXIMUM,
    "DEPTH_LIMIT": LimitKind.MAXIMUM,
    "DOWNLOAD_DELAY": LimitKind.MINIMUM,
    "DOWNLOAD_MAXSIZE": LimitKind.MAXIMUM,
    "DOWNLOAD_VERIFY_CERTIFICATES": LimitKind.SWITCH,
    "MEMUSAGE_LIMIT_MB": LimitKind.MAXIMUM,
    "URLLENGTH_LIMIT": LimitKind.MAXIMUM,
}


def explain_if_looser(name: str, asked: object, own: object) -> str:
    """Say that a job's limit is ignored if it is looser than the project's, or else return ""."""
    limit = LIMITS[name]
    requested, current = limit.parse(asked), limit.parse(own or 0)
    if not limit.loosens(requested, current):
        return ""
    return (
        f"The job's {name} = {requested} is ignored: a job cannot loosen the project's {current}."
    )
