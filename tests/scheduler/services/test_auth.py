from contextlib import suppress

from crawlplatform.errors import TooFastError
from scheduler.services.auth import SubmitRateLimiter


def count_allowed(rate_limiter, name, now):
    allowed = 0
    with suppress(TooFastError):
        while allowed < 100:
            rate_limiter.acquire(name, now)
            allowed += 1
    return allowed


def test_a_token_gets_a_burst_and_then_its_rate_whatever_other_tokens_do():
    rate_limiter = SubmitRateLimiter("2/s")

    assert count_allowed(rate_limiter, "a", now=0) == 20
    assert count_allowed(rate_limiter, "a", now=3) == 6
    assert count_allowed(rate_limiter, "b", now=3) == 20
