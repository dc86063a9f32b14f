"""Each change needs the same role, and has the same rate limit, on a page and in the API."""

import importlib
import re
from pkgutil import iter_modules

import pytest

from scheduler import dashboard
from tests.support.cluster import Cluster
from tests.support.dashboard_client import logged_in

pytestmark = [pytest.mark.servers, pytest.mark.long]

# A form's path, the API's route for the same change, the role, and whether the rate is limited.
CHANGES = [
    ("/jobs/x/cancel", "POST /api/jobs/x/cancel", "submit", False),
    ("/jobs/x/retry", "POST /api/jobs/x/retry", "submit", True),
    ("/jobs/x/replay", "POST /api/jobs/x/replay", "submit", True),
    ("/jobs/x/repair", "POST /api/jobs/x/repair", "submit", True),
    ("/jobs/x/repair/apply", "POST /api/jobs/x/repair/apply", "admin", False),
    ("/jobs/x/repair/undo", "POST /api/jobs/x/repair/undo", "admin", False),
    ("/jobs/x/accept", "POST /api/jobs/x/accept", "submit", False),
    ("/jobs/x/tasks/retry", "POST /api/jobs/x/tasks/retry", "submit", True),
    ("/schedules/x/run", "POST /api/schedules/x/run", "submit", False),
    ("/schedules/x/replay", "POST /api/schedules/x/replay", "submit", True),
    ("/new-job", "POST /api/jobs", "submit", True),
    ("/urls", "POST /crawl", "submit", True),
    ("/urls/x/cancel", "DELETE /cancel/x", "submit", False),
    ("/schedules/x/pause", "POST /api/schedules/x/pause", "admin", False),
    ("/schedules/x/resume", "POST /api/schedules/x/resume", "admin", False),
    ("/schedules/x/remove", "DELETE /api/schedules/x", "admin", False),
    ("/schedules/x/edit", "PUT /api/schedules/x", "admin", False),
    ("/new-schedule", "PUT /api/schedules/x", "admin", False),
    ("/domains/x", "PUT /api/domains/x", "admin", False),
    ("/domains/x/pause", "POST /api/domains/x/pause", "admin", False),
    ("/domains/x/resume", "POST /api/domains/x/resume", "admin", False),
    ("/domains/x/remove", "DELETE /api/domains/x", "admin", False),
    ("/nodes/x/drain", "POST /api/nodes/x/drain", "admin", False),
    ("/nodes/x/resume", "POST /api/nodes/x/resume", "admin", False),
    ("/nodes/x/forget", "DELETE /api/nodes/x", "admin", False),
    ("/proxies", "POST /api/proxies", "admin", False),
    ("/proxies/remove-down", "DELETE /api/proxies?health=down", "admin", False),
    ("/proxies/x/remove", "DELETE /api/proxies/x", "admin", False),
    ("/releases/x/x/activate", "POST /api/projects/x/rollback", "admin", False),
    ("/alerts", "POST /api/alerts/test", "admin", False),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_SUBMIT_RATE="1/h") as cluster:
        yield cluster


def test_every_form_that_changes_something_is_listed_here():
    names = (each.name for each in iter_modules(dashboard.__path__, "scheduler.dashboard."))
    modules = list(map(importlib.import_module, names))
    routes = [route for each in modules if hasattr(each, "router") for route in each.router.routes]
    forms = {re.sub("{.*?}", "x", route.path) for route in routes if "POST" in route.methods}

    assert forms - {"/login", "/logout"} == {change[0] for change in CHANGES}


@pytest.mark.parametrize(("path", "route", "needed", "is_rate_limited"), CHANGES)
def test_a_page_and_the_api_refuse_the_same_callers(
    cluster, api, path, route, needed, is_rate_limited
):
    for role in ("read", "submit", "admin"):
        visitor = logged_in(cluster.urls[0], token := api.new_token(role))
        csrf = visitor.csrf_token()
        is_allowed = role in (needed, "admin")

        first = visitor.post(path, csrf=csrf)
        statuses = [
            visitor.send(*route.split(), Authorization=f"Bearer {token}").status,
            visitor.post(path, csrf=csrf).status,
        ]

        assert first.status not in (429, 500)
        assert (b"needs a token with the role" not in first.data) == is_allowed
        assert [status != 403 for status in statuses] == [is_allowed] * 2
        assert [status == 429 for status in statuses] == [is_allowed and is_rate_limited] * 2
