"""Keeps Twisted's timers from following steps of the wall clock.

The reactor plans every delayed call by the wall clock. After a step back, timeouts and repeated
calls would wait for as long as the step. After a step forward, every download would time out.
"""

import time

from twisted.internet.base import ReactorBase


def use_monotonic_time() -> None:
    """Make any reactor count monotonically from the present time, which logs use as a date."""
    offset = time.time() - time.monotonic()
    ReactorBase.seconds = staticmethod(lambda: time.monotonic() + offset)
