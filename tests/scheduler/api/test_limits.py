import re
from inspect import signature

import pytest
from fastapi import Request
from fastapi.responses import StreamingResponse

from scheduler.api import limits
from scheduler.api.app import ROUTES
from scheduler.dashboard import downloads
from scheduler.store.workloads import Workload
from tests.support.cluster import ROOT

API = [route for module in ROUTES for route in module.router.routes]


def limits_of(line, **headers):
    method, path, query = re.fullmatch(r"(\w+) ([^?]*)\??(.*)", line).groups()
    raw = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    scope = {"method": method, "path": path, "query_string": query.encode(), "headers": raw}
    return limits.limits_of(Request({"type": "http", **scope}))


def limits_of_route(route):
    return limits_of(f"{min(route.methods)} {re.sub('{.*?}', 'x', route.path)}")


def test_the_protocols_routes_share_no_limits_with_any_other():
    for route in API:
        is_for_nodes = limits_of_route(route).workload in (
            Workload.NODES,
            Workload.HEARTBEATS,
            Workload.ATTEMPTS,
        )
        assert is_for_nodes == route.path.startswith("/protocol/"), route.path


def test_every_route_that_streams_is_limited_as_a_download():
    streams = [
        route
        for route in API
        if route.response_class is StreamingResponse
        or signature(route.endpoint).return_annotation is StreamingResponse
    ]

    for route in (*streams, *downloads.router.routes):
        if route.methods == {"GET"}:
            assert "downloads" in limits_of_route(route).name, route.path
    assert len(streams) >= 10


@pytest.mark.parametrize(
    ("line", "headers", "expected"),
    [
        ("POST /protocol/v1/attempts/j.2/heartbeat", {}, limits.HEARTBEATS),
        ("PUT /protocol/v1/nodes/n", {"content_length": "100000"}, limits.NODE_REPORTS),
        ("POST /protocol/v1/attempts/j.2/claim", {}, limits.CLAIMS),
        ("GET /protocol/v1/attempts/j/tasks", {}, limits.IDLE_WORKERS),
        ("POST /protocol/v1/attempts/j/tasks", {}, limits.ATTEMPTS),
        ("GET /health", {}, limits.HEALTH_CHECKS),
        ("GET /status/1", {}, limits.URL_CRAWLS),
        ("GET /status.json?job=1", {}, limits.OTHER_CALLS),
        ("GET /api/jobs/j/log?follow=True", {}, limits.LOG_FOLLOWERS),
        ("GET /api/jobs/j/log?follow=false", {}, limits.DOWNLOADS),
        ("GET /schedules/s/export?format=parquet", {}, limits.PARQUET_EXPORTS),
        ("GET /api/jobs/j/files/a/log?follow=1", {}, limits.ARCHIVE_DOWNLOADS),
        ("POST /api/jobs", {"content_length": "1000"}, limits.OTHER_CALLS),
        ("POST /api/jobs", {"content_length": "100000"}, limits.UPLOADS),
        ("PUT /api/lists/l", {"transfer_encoding": "chunked"}, limits.UPLOADS),
        ("POST /login", {"transfer_encoding": "chunked"}, limits.OTHER_CALLS),
    ],
)
def test_a_request_gets_the_limits_of_its_kind(line, headers, expected):
    assert limits_of(line, **headers) is expected


def test_the_manual_states_the_limits_of_every_kind():
    manual = (ROOT / "docs/reference/cluster.md").read_text(encoding="utf-8").lower()

    for each in limits.ALL_LIMITS:
        row = rf"^\| {each.name.lower()} \|[^|]*\| {each.open:,} \| {each.running} \|$"
        assert re.search(row, manual, re.MULTILINE), each
