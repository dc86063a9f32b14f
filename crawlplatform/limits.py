"""The Scrapy settings that a job may make stricter than its project has them, but never looser."""

import math
from enum import Enum, auto


class Limit(Enum):
    FLOOR = auto()
    CEILING = auto()
    """Scrapy reads 0 as no ceiling at all."""
    SWITCH = auto()
    """On is the stricter."""

    def parse(self, value: object) -> float:
        if self is Limit.SWITCH:
            return str(value).lower() in ("1", "true")
        number = float(str(value))
        return int(number) if number.is_integer() else number

    def loosens(self, asked: float, own: float) -> bool:
        if self is Limit.CEILING:
            return (asked or math.inf) > (own or math.inf)
        return asked < own


LIMITS = {
    "AUTOTHROTTLE_ENABLED": Limit.SWITCH,
    "CLOSESPIDER_ERRORCOUNT": Limit.CEILING,
    "CLOSESPIDER_ITEMCOUNT": Limit.CEILING,
    "CLOSESPIDER_PAGECOUNT": Limit.CEILING,
    "CLOSESPIDER_TIMEOUT": Limit.CEILING,
    "CONCURRENT_REQUESTS": Limit.CEILING,
    "CONCURRENT_REQUESTS_PER_DOMAIN": Limit.CEILING,
    "CRAWL_MAX_PAGES": Limit.CEILING,
    "DEPTH_LIMIT": Limit.CEILING,
    "DOWNLOAD_DELAY": Limit.FLOOR,
    "DOWNLOAD_MAXSIZE": Limit.CEILING,
    "DOWNLOAD_VERIFY_CERTIFICATES": Limit.SWITCH,
    "MEMUSAGE_LIMIT_MB": Limit.CEILING,
    "URLLENGTH_LIMIT": Limit.CEILING,
}
