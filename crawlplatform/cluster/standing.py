"""How the cluster keeps score of what may fail for a while, and then work again."""

from dataclasses import dataclass, replace

SMOOTHING = 0.2  # the weight of the newest mark in a score
FORGET_STANDING_SECONDS = 86400


@dataclass(frozen=True)
class Mark:
    subject: str
    first: float
    longest: float
    """The cool-down after a bad mark doubles from ``first`` to this."""
    fault: str = ""
    """Without one, the mark is a good one, and ends the cool-down."""


@dataclass(frozen=True)
class Standing:
    score: float = 1.0
    strikes: int = 0
    cooling_seconds: float = 0.0
    fault: str = ""
    requests: int = 0

    def after(self, mark: Mark) -> "Standing":
        """As mark.lua has it. What fails during a cool-down is part of the same strike."""
        score = self.score * (1 - SMOOTHING) + (0 if mark.fault else SMOOTHING)
        if not mark.fault:
            return Standing(score, requests=self.requests)
        if self.cooling_seconds:
            return self
        seconds = min(mark.first * 2 ** min(self.strikes, 20), mark.longest)
        return replace(
            self, score=score, strikes=self.strikes + 1, cooling_seconds=seconds, fault=mark.fault
        )


def reach(proxy_id: str, fault: str = "") -> Mark:
    """Whether a proxy can be reached. While it cools down it is not used."""
    return Mark(f"proxy:{proxy_id}", 2, 300, fault)


def welcome(proxy_id: str, domain: str, fault: str = "") -> Mark:
    """Whether a domain lets a proxy in. While it cools down, others come first."""
    return Mark(f"proxy:{proxy_id}:{domain}", 60, 3600, fault)


def admission(domain: str, fault: str = "") -> Mark:
    """Whether a domain lets the crawler in at all. While it cools down it is paused."""
    return Mark(f"domain:{domain}", 5, 300, fault)
