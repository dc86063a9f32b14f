"""Why a proxy is down. Health scores in Redis store these texts, and every version reads them."""

NO_CONNECTION = "it takes no connection"
REFUSED = f"{NO_CONNECTION} (connection refused)"
UNKNOWN_HOST = f"{NO_CONNECTION} (its name does not resolve)"
TIMED_OUT = f"{NO_CONNECTION} (timed out)"
BAD_LOGIN = "it refuses the login"
NO_ANSWER = "it does not answer"
HANGS_UP = "it hangs up without an answer"
WRONG_PROTOCOL = "it answers in another protocol; check its scheme and port"

# A request learns of these faults only by waiting.
SILENT = (TIMED_OUT, NO_ANSWER)

# Why a job waits although no proxy is down. The scheduler looks for these in its heartbeats.
TIER_IS_EMPTY = "the pool has no"
POOL_EMPTIED = (
    "the pool's last proxy was removed, and a job that has used the pool never connects directly; "
    "add a proxy, or cancel the job"
)


def is_down(fault: str) -> bool:
    """Whether the proxy itself failed, as opposed to a request that it may have passed on."""
    return fault.startswith((NO_CONNECTION, BAD_LOGIN, NO_ANSWER, HANGS_UP, WRONG_PROTOCOL))
