"""Which limits apply to a request. docs/reference/cluster.md lists them for users."""

import re

from starlette.requests import Request

from crawlplatform.protocol import (
    BUNDLE_PART_BYTES,
    MAX_BATCH_BYTES,
    MAX_SCREENSHOT_BYTES,
    MB,
    PREFIX,
)
from scheduler.api.capacity import Limits
from scheduler.policy.uploads import max_upload_bytes
from scheduler.store.workloads import Workload

# Few calls run at once, because they share one interpreter with the loops. More run where they
# mostly wait for another server.
HEARTBEATS = Limits("heartbeats", open=1024, running=4, workload=Workload.HEARTBEATS)
# Tokens take turns, and a fleet's nodes may share one. Among the attempts' heartbeats, all of their
# reports together would get the turns of a single attempt.
NODE_REPORTS = Limits("reports from nodes", open=1024, running=4, workload=Workload.NODES)
ATTEMPTS = Limits("calls from attempts", open=1024, running=8, workload=Workload.ATTEMPTS)
CLAIMS = Limits("claims", open=1024, running=2, workload=Workload.ATTEMPTS)
ATTEMPT_FILES = Limits("files from attempts", open=1024, running=8, workload=Workload.ATTEMPTS)
FRONTIER_JOINS = Limits("frontier joins", open=1024, running=4, workload=Workload.ATTEMPTS)
IDLE_WORKERS = Limits("waits for tasks", open=512, running=2, workload=Workload.ATTEMPTS)
HEALTH_CHECKS = Limits("health checks", open=256, running=16, workload=Workload.MONITORING)
URL_CRAWLS = Limits("calls about single URLs", open=512, running=2)
DOWNLOADS = Limits("downloads", open=128, running=2)
ARCHIVE_DOWNLOADS = Limits("downloads from the archive", open=128, running=8)
PARQUET_EXPORTS = Limits("Parquet exports", open=32, running=1)
DATA_PAGES = Limits("Data pages", open=32, running=1)
LOG_FOLLOWERS = Limits("log followers", open=256, running=1)
UPLOADS = Limits("uploads", open=128, running=4, max_wait=None)
DEPLOYS = Limits("deploys", open=32, running=16, max_wait=None)
OTHER_CALLS = Limits("calls", open=512, running=4)

ATTEMPT = rf"{PREFIX}/attempts/[^/]+"
JOB = r"(/api)?/jobs/[^/]+"  # the dashboard has the API's downloads, without the prefix
SCHEDULE = r"(/api)?/schedules/[^/]+"

# The first pattern that matches a request's method and path applies.
CALL_LIMITS = {
    re.compile(rf"POST {ATTEMPT}/heartbeat"): HEARTBEATS,
    re.compile(rf"PUT {PREFIX}/nodes/[^/]+"): NODE_REPORTS,
    re.compile(rf"POST {ATTEMPT}/claim"): CLAIMS,
    re.compile(rf"PUT {ATTEMPT}/(screenshots|files)/.+"): ATTEMPT_FILES,
    re.compile(rf"POST {ATTEMPT}/frontier"): FRONTIER_JOINS,
    re.compile(rf"GET {ATTEMPT}/tasks"): IDLE_WORKERS,
    re.compile(rf"\w+ {PREFIX}/.+"): ATTEMPTS,
    re.compile(r"GET /(health|livez|readyz|api/pulse|api/whoami|api/capacity)"): HEALTH_CHECKS,
    re.compile(r"\w+ /(crawl|crawls|status/[^/]+|cancel/[^/]+)"): URL_CRAWLS,
    re.compile(rf"GET {JOB}/(items|log|export|changes|history)"): DOWNLOADS,
    re.compile(rf"GET {SCHEDULE}/(export|feed|changes|history)"): DOWNLOADS,
    re.compile(r"GET /(api/latest(/summary)?|data/export)"): DOWNLOADS,
    re.compile(r"GET /data(/[^/]+/item)?"): DATA_PAGES,
    re.compile(r"GET /(logs|items)/.+\.(log|jl)"): DOWNLOADS,
    re.compile(rf"GET {JOB}/(files\.zip|files/.+|screenshots/.+|archive.*)"): ARCHIVE_DOWNLOADS,
    re.compile(r"POST /addversion\.json"): DEPLOYS,
}
ALL_LIMITS = {*CALL_LIMITS.values(), PARQUET_EXPORTS, LOG_FOLLOWERS, UPLOADS, OTHER_CALLS}

MAX_BODY_BYTES = MB
BODY_LIMITS = {
    re.compile(r"/api/lists/[^/]+"): 512 * MB,
    re.compile(r"/new-job"): 64 * MB,
    re.compile(r"/api/jobs"): 4 * MB,
    re.compile(r"/crawl|/login"): 16 * 1024,
    re.compile(r"/api/(apply|proxies)"): 16 * MB,
    re.compile(rf"{ATTEMPT}/items"): MAX_BATCH_BYTES,
    re.compile(rf"{ATTEMPT}/(units|tasks)"): 4 * MAX_BATCH_BYTES,  # JSON within JSON
    re.compile(rf"{ATTEMPT}/screenshots/.*"): MAX_SCREENSHOT_BYTES,
    re.compile(rf"{ATTEMPT}/files/.*"): BUNDLE_PART_BYTES,
}
# A user's call is an upload if its body may be larger than this.
UPLOAD_BYTES = 64 * 1024
TRUE_WORDS = ("1", "on", "t", "true", "y", "yes")  # as pydantic reads a parameter


def limits_of(request: Request) -> Limits:
    path = request.scope["path"]
    line = f"{request.method} {path}"
    matching = (limits for pattern, limits in CALL_LIMITS.items() if pattern.fullmatch(line))
    limits = next(matching, OTHER_CALLS)
    if limits is DOWNLOADS:
        query = request.query_params
        if path.endswith("/log") and query.get("follow", "").lower() in TRUE_WORDS:
            return LOG_FOLLOWERS
        if path.endswith(("/export", "/latest")) and query.get("format") == "parquet":
            return PARQUET_EXPORTS
    if limits is OTHER_CALLS and _largest_possible_body(request) > UPLOAD_BYTES:
        return UPLOADS
    return limits


def max_body_bytes(request: Request) -> int:
    path = request.scope["path"]
    if path == "/addversion.json":
        return max_upload_bytes(request.headers.get("content-type", ""))
    matching = (size for pattern, size in BODY_LIMITS.items() if pattern.fullmatch(path))
    return next(matching, MAX_BODY_BYTES)


def declared_body_bytes(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


def _largest_possible_body(request: Request) -> int:
    is_chunked = "transfer-encoding" in request.headers
    return max_body_bytes(request) if is_chunked else declared_body_bytes(request)
