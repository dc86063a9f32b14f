from scheduler.api.rate_limit import SubmitRateLimiter


def test_a_token_gets_a_burst_and_then_its_rate_whatever_others_do():
    rate_limiter = SubmitRateLimiter(interval=0.5)

    assert sum(rate_limiter.try_acquire("a", now=0) for _ in range(100)) == 20
    assert sum(rate_limiter.try_acquire("a", now=3) for _ in range(100)) == 6
    assert rate_limiter.try_acquire("b", now=3)
