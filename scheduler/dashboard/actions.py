"""Buttons that make one API call each, and their routes: GET confirms, and POST acts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.crawl import status
from scheduler.api.dependencies import Db, Settings
from scheduler.config import Config
from scheduler.dashboard.api_client import relay
from scheduler.dashboard.formats import counted, segment
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.session import Visiting
from scheduler.store.cluster import nodes, proxies
from scheduler.store.database import Database
from scheduler.store.releases import releases

router = APIRouter()

REPLAY_BACK = timedelta(days=7)


@dataclass(frozen=True)
class Action:
    label: str
    role: Role
    """Who is shown the button. The API's route decides who may press it."""
    path: str
    route: str
    back: str
    """The page of the thing that it acts on."""
    done: str | Callable[[Any], str]
    """The news, perhaps from the route's answer."""
    warning: str = ""
    """With one, it asks first."""
    then: str = ""
    """Where it leads, if not back. It may name fields of the answer."""
    body: Callable[[dict[str, str]], object] = lambda _: None

    def address(self, **names: str) -> str:
        return fill(self.path, names)


def fill(path: str, names: dict[str, Any]) -> str:
    return path.format_map({key: segment(str(name)) for key, name in names.items()})


def _of(kind: str, verb: str, label: str, role: Role, done: Any, **more: Any) -> Action:
    """For a route that is the page's own path under /api."""
    path = f"/{kind}/{{name}}/{verb}"
    usual: dict[str, Any] = {"route": f"POST /api{path}", "back": f"/{kind}/{{name}}"}
    return Action(label, role, path, done=done, **usual | more)


def _replayed(answer: Any) -> str:
    made, skipped = len(answer["results"]), len(answer["skipped"])
    lacking = f" {counted(skipped, 'window')} had no archive." if skipped else ""
    return f"Replaying {counted(made, 'window')}.{lacking}"


SUBMIT, ADMIN, NEW_JOB = Role.SUBMIT, Role.ADMIN, "/jobs/{id}"

ACTIONS = {
    "cancel job": _of(
        "jobs",
        "cancel",
        "Cancel job",
        SUBMIT,
        "The job has been told to stop.",
        warning="It stops for good. The items that it has stored stay.",
    ),
    "retry job": _of("jobs", "retry", "Retry", SUBMIT, "This is the retry.", then=NEW_JOB),
    "replay job": _of("jobs", "replay", "Replay", SUBMIT, "This is the replay.", then=NEW_JOB),
    "accept job": _of(
        "jobs",
        "accept",
        "Accept as normal",
        SUBMIT,
        lambda answer: f"Accepted {counted(len(answer['results']), 'job')}.",
        warning="It succeeds, with the unusual jobs that are like it, and later jobs are compared "
        "with it. This cannot be undone.",
    ),
    "retry tasks": _of(
        "jobs", "tasks/retry", "Retry failed tasks", SUBMIT, "The tasks are queued.", then=NEW_JOB
    ),
    "run schedule": _of("schedules", "run", "Run now", SUBMIT, "It is queued.", then=NEW_JOB),
    "pause schedule": _of("schedules", "pause", "Pause", ADMIN, "The schedule is paused."),
    "resume schedule": _of("schedules", "resume", "Resume", ADMIN, "The schedule is resumed."),
    "replay schedule": _of(
        "schedules",
        "replay",
        "Replay failed windows",
        SUBMIT,
        _replayed,
        warning=f"Each window of the past {REPLAY_BACK.days} days that has no good job is rebuilt "
        "from its archived pages, with the active release.",
        body=lambda _: {"since": (datetime.now(UTC) - REPLAY_BACK).isoformat(), "failed": True},
    ),
    "remove schedule": _of(
        "schedules",
        "remove",
        "Remove schedule",
        ADMIN,
        "The schedule is removed.",
        route="DELETE /api/schedules/{name}",
        warning="It never runs again. Its jobs, items and windows stay.",
        then="/schedules",
    ),
    "pause domain": _of("domains", "pause", "Pause", ADMIN, "Its requests now wait."),
    "resume domain": _of("domains", "resume", "Resume", ADMIN, "Its own pause is lifted."),
    "remove rule": _of(
        "domains",
        "remove",
        "Remove rule",
        ADMIN,
        "The rule is removed.",
        route="DELETE /api/domains/{name}",
        warning="Its limit, pause, headers and ladder go, and it follows the default.",
    ),
    "drain node": _of("nodes", "drain", "Drain", ADMIN, "It takes no new jobs.", back="/nodes"),
    "resume node": _of("nodes", "resume", "Resume", ADMIN, "It takes jobs again.", back="/nodes"),
    "forget node": _of(
        "nodes",
        "forget",
        "Forget node",
        ADMIN,
        "The node is forgotten.",
        route="DELETE /api/nodes/{name}",
        back="/nodes",
        warning="It leaves the list, and its alert closes. If it starts again, it joins again.",
    ),
    "remove proxy": _of(
        "proxies",
        "remove",
        "Remove proxy",
        ADMIN,
        "The proxy is removed.",
        route="DELETE /api/proxies/{name}",
        back="/proxies",
        warning="Running jobs stop using it. To add it again, you need its login.",
    ),
    "activate release": Action(
        "Activate release",
        ADMIN,
        "/releases/{project}/{name}/activate",
        "POST /api/projects/{project}/rollback",
        "/releases?project={project}",
        lambda answer: f"Version {answer['version']} is active.",
        warning="New jobs of the project use it. Jobs that have begun keep their release.",
        body=lambda names: {"version": names["name"]},
    ),
    "cancel crawl": _of(
        "urls",
        "cancel",
        "Cancel crawl",
        SUBMIT,
        "The crawl is cancelled.",
        route="DELETE /cancel/{name}",
        warning="The page is not fetched.",
        then="/urls",
    ),
}


def _add(action: Action) -> None:
    @router.get(action.path)
    def ask(request: Request, visitor: Visiting, db: Db, config: Settings) -> Response:
        visitor.insist_on(action.role)
        return _question(request, action, _subject(action, request.path_params, db, config))

    @router.post(action.path)
    async def act(request: Request, db: Db, config: Settings) -> Response:
        names, (method, path) = request.path_params, action.route.split()
        try:
            answer = await relay(request, method, path.format_map(names), action.body(names))
        except CrawlError as error:
            subject = names["name"]
            with suppress(CrawlError):  # which must not hide the refusal
                subject = await run_in_threadpool(_subject, action, names, db, config)
            return _question(request, action, subject, error)
        news = action.done if isinstance(action.done, str) else action.done(answer)
        return go_to(request, fill(action.then or action.back, (answer or {}) | names), news)


def _question(
    request: Request, action: Action, subject: str, refusal: CrawlError | None = None
) -> Response:
    back = fill(action.back, request.path_params)
    return render(request, "action", refusal=refusal, action=action, subject=subject, back=back)


def _subject(action: Action, names: dict[str, str], db: Database, config: Config) -> str:
    """What a person knows the thing as, where the address has only its id."""
    kind, name = action.path.split("/")[1], names["name"]
    if kind == "urls":
        return status(name, db).url
    with db.read() as tx:
        if kind == "releases":
            return f"{names['project']} {releases.get(tx, names['project'], name).version}"
        if kind == "nodes":
            return next((node.name for node in nodes.list_all(tx) if node.id == name), name)
        if kind == "proxies":
            pool = proxies.pool(tx, config.proxies)
            return next((str(proxy) for proxy in pool if proxy.id == name), name)
    return name


for each in ACTIONS.values():
    _add(each)
