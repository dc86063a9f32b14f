"""The one formula for a wait that grows with each failure."""


def exponential(failures: int, *, first: float, maximum: float) -> float:
    """Return ``first`` after one failure, and twice as much after each further one."""
    return min(first * 2.0 ** min(max(failures - 1, 0), 60), maximum)
