import time

MAX_WAIT_SECONDS = 90


def until(condition, what="", *, seconds=MAX_WAIT_SECONDS, pause=0.05):
    """Poll ``condition`` and return its first true value. The timeout only catches hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.4)  # polling takes CPU from the servers
    return value
