"""Today's scheduler answers at every route that a released one did, in the same shape."""

import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.release.processes import MixedCluster
from tests.release.versions import TODAY

pytestmark = [pytest.mark.servers, pytest.mark.long]

# Keys of an OpenAPI document that are written for people, and so may be reworded.
PROSE = {"description", "summary", "title", "examples", "tags"}


@pytest.fixture(scope="module")
def old(release, redis, tmp_path_factory):
    with MixedCluster(tmp_path_factory.mktemp("old"), CRAWL_REDIS_URL=redis.url) as cluster:
        yield cluster.start_scheduler(release)


@pytest.fixture(scope="module")
def new(redis, tmp_path_factory):
    with MixedCluster(tmp_path_factory.mktemp("new"), CRAWL_REDIS_URL=redis.url) as cluster:
        yield cluster.start_scheduler(TODAY)


def test_operations_parameters_and_schemas_are_still_in_openapi(old, new):
    offered = openapi_facts(old.get("/openapi.json"))
    assert "paths /api/jobs get parameters limit in = query" in offered
    assert sorted(offered - openapi_facts(new.get("/openapi.json"))) == []


def test_requests_need_nothing_that_they_did_not_need_before(old, new):
    before = required_inputs(old.get("/openapi.json"))
    now = required_inputs(new.get("/openapi.json"))
    assert "spider" in before["ScheduleSpec"]
    assert {name: added for name in before if (added := now[name] - before[name])} == {}


def test_routes_outside_openapi_still_answer(old, new):
    """With a wrong token, a route refuses or redirects to the login, and a missing one is a 404."""
    routes = set(old.version.description["routes"])
    assert {"POST /protocol/v1/attempts/{attempt_id}/exit", "GET /jobs/{job_id}"} <= routes

    def statuses(scheduler):
        requests = (re.sub(r"{.*?}", "x", route).split() for route in routes)
        replies = (scheduler.request(*request, token="wrong") for request in requests)
        return {route: reply.status for route, reply in zip(routes, replies, strict=True)}

    # Version 0.1.0 complained of an attempt's missing body before it refused the token.
    expected = {
        route: 409 if status == 422 and "/attempts/" in route else status
        for route, status in statuses(old).items()
    }
    assert statuses(new) == expected


def test_metrics_keep_their_names_and_types(old, new):
    def families(scheduler):
        found = text_string_to_metric_families(scheduler.text("/metrics"))
        return {(family.name, family.type) for family in found}

    assert {("crawl_jobs", "gauge"), ("crawl_domain_requests", "counter")} <= families(old)
    assert families(old) - families(new) == set()


def openapi_facts(document):
    return set(_facts("paths", document["paths"])) | set(_facts("", document["components"]))


def _facts(path, node):
    """One line for each leaf. A list's order does not count, so that it can grow anywhere."""
    if isinstance(node, dict):
        yield path
        for key, value in node.items():
            if key not in PROSE or path.endswith(" properties"):
                yield from _facts(f"{path} {key}", value)
    elif isinstance(node, list):
        for value in node:
            is_parameter = path.endswith(" parameters")
            yield from _facts(f"{path} {value['name']}" if is_parameter else path, value)
    else:
        yield f"{path} = {node}"


def required_inputs(document):
    """The required parameters of each operation, and the required fields of what is sent to it."""
    schemas, required, pending = document["components"]["schemas"], {}, []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            required[f"{method} {path}"] = {each["name"] for each in parameters if each["required"]}
            pending += _references(operation.get("requestBody"))
    while pending:
        if (name := pending.pop()) not in required:
            required[name] = set(schemas[name].get("required", ()))
            pending += _references(schemas[name])
    return required


def _references(node):
    return re.findall(r'"#/components/schemas/(.+?)"', json.dumps(node))
