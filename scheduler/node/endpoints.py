"""The endpoints of scrapyd's API that a node replaces.

Only the scheduler has the job queue and the list of releases, so calls about those are forwarded to
it with the caller's token. The rest of the API, and the pages, are scrapyd's own.
"""

import json
from collections.abc import Callable
from urllib.parse import parse_qsl

from twisted.internet import threads
from twisted.web import resource, server

from crawlplatform.errors import ForbiddenError
from crawlplatform.protocol import EggCheck
from scheduler.node.auth import AuthenticatedRequest
from scheduler.node.context import NodeContext
from scheduler.node.scrapyd_internals import Scrapyd

FORWARDED = (
    *("addversion.json", "cancel.json", "delproject.json", "delversion.json"),
    *("listprojects.json", "listspiders.json", "listversions.json", "status.json"),
)
DEPLOY_SECONDS = 600


def install(scrapyd: Scrapyd, node: NodeContext) -> None:
    root = scrapyd.root
    for name in FORWARDED:
        root.putChild(name.encode(), ForwardingEndpoint(node))
    root.putChild(b"schedule.json", ScheduleEndpoint(node, scrapyd))
    root.putChild(b"checkegg.json", CheckEggEndpoint(node))


class NodeEndpoint(resource.Resource):
    def __init__(self, node: NodeContext) -> None:
        super().__init__()
        self.node = node

    def in_thread(self, request: AuthenticatedRequest, work: Callable[[], bytes]) -> int:
        done = threads.deferToThread(work)
        done.addCallbacks(lambda body: request.respond(200, body), request.respond_with_error)
        return server.NOT_DONE_YET


class ForwardingEndpoint(NodeEndpoint):
    def render(self, request: AuthenticatedRequest) -> int | bytes:
        scheduler, body = self.node.scheduler.with_token(request.token), request.body()
        method = request.method.decode("latin-1")

        def forward() -> bytes:
            return scheduler.send(
                method,
                request.uri.decode("latin-1"),
                body=body or None,
                content_type=request.getHeader("content-type") or "text/plain",
                timeout=DEPLOY_SECONDS if request.path == b"/addversion.json" else None,
                once=method == "POST",
            ).data

        return self.in_thread(request, forward)


class ScheduleEndpoint(ForwardingEndpoint):
    """Queues an attempt that the scheduler sends. Anyone else's job is forwarded to it."""

    def __init__(self, node: NodeContext, scrapyd: Scrapyd) -> None:
        super().__init__(node)
        self._scrapyd = scrapyd

    def render(self, request: AuthenticatedRequest) -> int | bytes:
        if not request.from_scheduler:
            return super().render(request)
        form = dict(parse_qsl(request.body().decode()))
        self._scrapyd.enqueue(form["project"], form["spider"], form["jobid"], form["_version"])
        request.setHeader("Content-Type", "application/json")
        return json.dumps({"status": "ok", "jobid": form["jobid"]}).encode()


class CheckEggEndpoint(NodeEndpoint):
    def render_POST(self, request: AuthenticatedRequest) -> int:
        body = request.body()

        def check() -> bytes:
            if not request.from_scheduler:
                raise ForbiddenError("only the scheduler calls this; deploy with addversion.json")
            with self.node.activity.working():
                inspection = self.node.eggs.check(EggCheck.model_validate_json(body))
            return inspection.model_dump_json().encode()

        return self.in_thread(request, check)
