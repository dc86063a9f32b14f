"""The Scrapy settings that a job may make stricter than its project has them, but never looser."""

import math
from enum import Enum, auto


class LimitKind(Enum):
    FLOOR = auto()
    CEILING = auto()
    """Scrapy reads 0 as no ceiling at all."""
    SWITCH = auto()
    """On is the stricter."""

    def parse(self, value: object) -> float:
        if self is LimitKind.SWITCH:
            return str(value).lower() in ("1", "true")
        number = float(str(value))
        return int(number) if number.is_integer() else number

    def loosens(self, asked: float, own: float) -> bool:
        if self is LimitKind.CEILING:
            return (asked or math.inf) > (own or math.inf)
        return asked < own


LIMITS = {
    "AUTOTHROTTLE_ENABLED": LimitKind.SWITCH,
    "CLOSESPIDER_ERRORCOUNT": LimitKind.CEILING,
    "CLOSESPIDER_ITEMCOUNT": LimitKind.CEILING,
    "CLOSESPIDER_PAGECOUNT": LimitKind.CEILING,
    "CLOSESPIDER_TIMEOUT": LimitKind.CEILING,
    "CONCURRENT_REQUESTS": LimitKind.CEILING,
    "CONCURRENT_REQUESTS_PER_DOMAIN": LimitKind.CEILING,
    "CRAWL_MAX_PAGES": LimitKind.CEILING,
    "DEPTH_LIMIT": LimitKind.CEILING,
    "DOWNLOAD_DELAY": LimitKind.FLOOR,
    "DOWNLOAD_MAXSIZE": LimitKind.CEILING,
    "DOWNLOAD_VERIFY_CERTIFICATES": LimitKind.SWITCH,
    "MEMUSAGE_LIMIT_MB": LimitKind.CEILING,
    "URLLENGTH_LIMIT": LimitKind.CEILING,
}
