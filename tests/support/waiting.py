import time

PATIENCE_SECONDS = 90


def until(condition, what="", *, seconds=PATIENCE_SECONDS):
    """Return the condition's first true value. The limit is generous: tests time nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.1)
    return value
