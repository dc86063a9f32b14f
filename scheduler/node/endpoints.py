"""The parts of scrapyd's API that differ on a node.

The scheduler keeps the only queue and the only list of releases, so calls about those are passed
to it under the caller's token. The rest of the API, and the pages, are scrapyd's own.
"""

import json
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from twisted.internet import threads
from twisted.web import resource, server

from crawlplatform.errors import ForbiddenError
from crawlplatform.protocol import EggCheck
from scheduler.node.guard import GuardedRequest
from scheduler.node.machine import Machine

PASSED_ON = (
    *("addversion.json", "cancel.json", "delproject.json", "delversion.json"),
    *("listprojects.json", "listspiders.json", "listversions.json", "status.json"),
)
DEPLOY_SECONDS = 600
CHECK = "egg check"  # marks its processes. With the space, it is no attempt's id


def install(root: Any, machine: Machine) -> None:
    for name in PASSED_ON:
        root.putChild(name.encode(), PassOn(machine))
    root.putChild(b"schedule.json", Schedule(machine, root))
    root.putChild(b"checkegg.json", CheckEgg(machine))


class Endpoint(resource.Resource):
    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.machine = machine

    def in_thread(self, request: GuardedRequest, work: Callable[[], bytes]) -> int:
        done = threads.deferToThread(work)
        done.addCallbacks(lambda body: request.answer(200, body), request.refuse)
        return server.NOT_DONE_YET


class PassOn(Endpoint):
    def render(self, request: GuardedRequest) -> int | bytes:
        scheduler, body = self.machine.scheduler.with_token(request.token), request.body()
        method = request.method.decode("latin-1")

        def pass_on() -> bytes:
            return scheduler.send(
                method,
                request.uri.decode("latin-1"),
                body=body or None,
                content_type=request.getHeader("content-type") or "text/plain",
                timeout=DEPLOY_SECONDS if request.path == b"/addversion.json" else None,
                once=method == "POST",
            ).data

        return self.in_thread(request, pass_on)


class Schedule(PassOn):
    """From the scheduler, an attempt to claim. From anyone else, a job for the cluster."""

    def __init__(self, machine: Machine, root: Any) -> None:
        super().__init__(machine)
        self._root = root

    def render(self, request: GuardedRequest) -> int | bytes:
        if not request.from_scheduler:
            return super().render(request)
        form, root = dict(parse_qsl(request.body().decode())), self._root
        if form["project"] not in root.poller.queues:
            # scrapyd has a queue for each folder. The egg is fetched after the claim.
            (self.machine.options.folder / "eggs" / form["project"]).mkdir(
                parents=True, exist_ok=True
            )
            root.update_projects()
        root.scheduler.schedule(
            form["project"], form["spider"], _job=form["jobid"], _version=form["_version"]
        )
        root.poller.poll()
        request.setHeader("Content-Type", "application/json")
        return json.dumps({"status": "ok", "jobid": form["jobid"]}).encode()


class CheckEgg(Endpoint):
    def render_POST(self, request: GuardedRequest) -> int:
        body, mark = request.body(), self.machine.mark(f"{CHECK}|{secrets.token_hex(4)}")

        def check() -> bytes:
            if not request.from_scheduler:
                raise ForbiddenError("only the scheduler calls this; deploy with addversion.json")
            inspection = self.machine.eggs.check(EggCheck.model_validate_json(body), mark)
            return inspection.model_dump_json().encode()

        return self.in_thread(request, check)
