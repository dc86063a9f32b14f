import time

MAX_WAIT_SECONDS = 90


def until(condition, what="", *, seconds=MAX_WAIT_SECONDS):
    """Return the condition's first true value. The limit is generous: tests time nothing."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.2, 0.4)  # since asking takes CPU from what is waited for
    return value
