"""The buttons that change something. Each has a path, where GET confirms and POST acts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.config import Config
from scheduler.dashboard.formats import pluralize, url_segment
from scheduler.dashboard.forms import validate
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import CurrentVisitor, authorize
from scheduler.policy.specs import DomainName
from scheduler.services import (
    domains,
    jobs,
    nodes,
    proxies,
    releases,
    replays,
    schedules,
    tasks,
    url_crawls,
)
from scheduler.services.auth import Caller
from scheduler.store.database import Database

router = APIRouter()

REPLAY_PERIOD = timedelta(days=7)


@dataclass(frozen=True)
class Click:
    """What an action's handler is given."""

    db: Database
    config: Config
    caller: Caller
    name: str
    """The name or id of the thing to act on."""
    project: str = ""


@dataclass(frozen=True)
class Done:
    message: str
    next_page: str = ""
    """Where the browser goes next, if not back to the page that it came from."""


Handler = Callable[[Click], Done]


@dataclass(frozen=True)
class Action:
    path: str
    label: str
    role: Role
    """The role that is shown the button, and that may press it."""
    warning: str = ""
    """If there is one, the button leads to a page that shows it and asks for confirmation."""
    back: str = ""
    """The page that has the button, if that is not the page of the thing that it acts on."""
    is_rate_limited: bool = False

    def __call__(self, handler: Handler) -> Handler:
        """Register the decorated function as this action's handler."""
        ACTIONS[handler.__name__] = self
        _add_routes(self, handler)
        return handler

    def url(self, **names: str) -> str:
        return _fill(self.path, names)

    def back_url(self, **names: str) -> str:
        return _fill(self.back or self.path.partition("{name}")[0] + "{name}", names)


ACTIONS: dict[str, Action] = {}


def _add_routes(action: Action, handler: Handler) -> None:
    @router.get(action.path)
    def confirm(request: Request, visitor: CurrentVisitor, db: Db, config: Settings) -> Response:
        visitor.caller.require(action.role)
        click = Click(db, config, visitor.caller, **request.path_params)
        return _page(request, action, _display_name(action, click))

    @router.post(action.path)
    def act(request: Request, visitor: CurrentVisitor, db: Db, config: Settings) -> Response:
        click = Click(db, config, visitor.caller, **request.path_params)
        try:
            authorize(request, action.role, is_rate_limited=action.is_rate_limited)
            done = handler(click)
        except CrawlError as error:
            subject = click.name
            with suppress(CrawlError):  # a failed look-up must not hide the first error
                subject = _display_name(action, click)
            return _page(request, action, subject, error)
        return redirect(
            request, done.next_page or action.back_url(**request.path_params), done.message
        )


def _page(
    request: Request, action: Action, subject: str, error: CrawlError | None = None
) -> Response:
    back = action.back_url(**request.path_params)
    return render(request, "action", error=error, action=action, subject=subject, back=back)


def _display_name(action: Action, click: Click) -> str:
    """Return the name that a person knows the thing by, where its URL has only an id."""
    names = {}
    match action.path.split("/")[1]:
        case "urls":
            return url_crawls.get(click.db, click.name).url
        case "releases":
            history = releases.history(click.db, click.project)
            names = {release.id: f"{release.project} {release.version}" for release in history}
        case "nodes":
            names = {node.id: node.name for node in nodes.list_all(click.db)}
        case "proxies":
            names = {proxy.id: str(proxy) for proxy in proxies.pool(click.db, click.config)}
    return names.get(click.name, click.name)


def _fill(path: str, names: dict[str, str]) -> str:
    return path.format_map({key: url_segment(name) for key, name in names.items()})


def _domain_name(click: Click) -> str:
    return validate(DomainName, click.name)


@Action(
    "/jobs/{name}/cancel",
    "Cancel job",
    Role.SUBMIT,
    "The job stops permanently. The items that it has stored are kept.",
)
def cancel_job(click: Click) -> Done:
    jobs.cancel(click.db, click.caller, click.name)
    return Done("The job has been told to stop.")


@Action("/jobs/{name}/retry", "Retry", Role.SUBMIT, is_rate_limited=True)
def retry_job(click: Click) -> Done:
    job = jobs.retry(click.db, click.caller.role, click.name)
    return Done("This is the retry.", f"/jobs/{job.id}")


@Action("/jobs/{name}/replay", "Replay", Role.SUBMIT, is_rate_limited=True)
def replay_job(click: Click) -> Done:
    job = replays.replay_job(click.db, click.caller.role, click.name)
    return Done("This is the replay.", f"/jobs/{job.id}")


@Action(
    "/jobs/{name}/accept",
    "Accept as normal",
    Role.SUBMIT,
    "This job and the unusual jobs that are like it count as succeeded, and later jobs are "
    "compared with it. This cannot be undone.",
)
def accept_job(click: Click) -> Done:
    return Done(f"Accepted {pluralize(len(jobs.accept(click.db, click.name)), 'job')}.")


@Action("/jobs/{name}/tasks/retry", "Retry failed tasks", Role.SUBMIT, is_rate_limited=True)
def retry_tasks(click: Click) -> Done:
    job = tasks.retry_failed(click.db, click.caller.role, click.name)
    return Done("The tasks are queued.", f"/jobs/{job.id}")


@Action("/schedules/{name}/run", "Run now", Role.SUBMIT)
def run_schedule(click: Click) -> Done:
    return Done("The job is queued.", f"/jobs/{schedules.run_now(click.db, click.name).id}")


@Action("/schedules/{name}/pause", "Pause", Role.ADMIN)
def pause_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=True)
    return Done("The schedule is paused.")


@Action("/schedules/{name}/resume", "Resume", Role.ADMIN)
def resume_schedule(click: Click) -> Done:
    schedules.set_paused(click.db, click.name, paused=False)
    return Done("The schedule is resumed.")


@Action(
    "/schedules/{name}/replay",
    "Replay failed windows",
    Role.SUBMIT,
    f"Each window of the past {REPLAY_PERIOD.days} days that has no good job is rebuilt from its "
    "archived pages, with the active release.",
    is_rate_limited=True,
)
def replay_schedule(click: Click) -> Done:
    since = datetime.now(UTC) - REPLAY_PERIOD
    replay = replays.replay_schedule(click.db, click.caller.role, click.name, since, failed=True)
    message = f"Replaying {pluralize(len(replay.results), 'window')}."
    if replay.skipped:
        message += f" {pluralize(len(replay.skipped), 'window')} had no archive."
    return Done(message)


@Action(
    "/schedules/{name}/remove",
    "Remove schedule",
    Role.ADMIN,
    "The schedule never runs again. Its jobs, items and windows are kept.",
)
def remove_schedule(click: Click) -> Done:
    schedules.remove(click.db, click.name)
    return Done("The schedule is removed.", "/schedules")


@Action("/domains/{name}/pause", "Pause", Role.ADMIN)
def pause_domain(click: Click) -> Done:
    domains.set_paused(click.db, _domain_name(click), paused=True)
    return Done("The domain is paused, so its requests wait.")


@Action("/domains/{name}/resume", "Resume", Role.ADMIN)
def resume_domain(click: Click) -> Done:
    domains.set_paused(click.db, _domain_name(click), paused=False)
    return Done("The domain's own rule no longer pauses it.")


@Action(
    "/domains/{name}/remove",
    "Remove rule",
    Role.ADMIN,
    "The domain loses its own limit, pause, headers, ladder and trusted certificates, and follows "
    "the default.",
)
def remove_rule(click: Click) -> Done:
    domains.remove_rule(click.db, _domain_name(click))
    return Done("The rule is removed.")


@Action("/nodes/{name}/drain", "Drain", Role.ADMIN, back="/nodes")
def drain_node(click: Click) -> Done:
    nodes.set_draining(click.db, click.name, draining=True)
    return Done("The node takes no new jobs.")


@Action("/nodes/{name}/resume", "Resume", Role.ADMIN, back="/nodes")
def resume_node(click: Click) -> Done:
    nodes.set_draining(click.db, click.name, draining=False)
    return Done("The node takes jobs again.")


@Action(
    "/nodes/{name}/forget",
    "Forget node",
    Role.ADMIN,
    "The node leaves the list, and its alert closes. If it starts again, it rejoins.",
    back="/nodes",
)
def forget_node(click: Click) -> Done:
    nodes.remove(click.db, click.name)
    return Done("The node is forgotten.")


@Action(
    "/proxies/{name}/remove",
    "Remove proxy",
    Role.ADMIN,
    "Running jobs stop using the proxy. To add it again, you need its login.",
    back="/proxies",
)
def remove_proxy(click: Click) -> Done:
    proxies.remove(click.db, click.config, click.name)
    return Done("The proxy is removed.")


@Action(
    "/releases/{project}/{name}/activate",
    "Activate release",
    Role.ADMIN,
    "The project's new jobs use this release. Jobs that have started keep theirs.",
    back="/releases?project={project}",
)
def activate_release(click: Click) -> Done:
    release = releases.roll_back(click.db, click.project, click.name)
    return Done(f"Version {release.version} is active.")


@Action("/urls/{name}/cancel", "Cancel crawl", Role.SUBMIT, "The page will not be fetched.")
def cancel_crawl(click: Click) -> Done:
    url_crawls.cancel(click.db, click.name)
    return Done("The crawl is cancelled.", "/urls")
