"""The buttons that change something. Each has a path, where GET confirms and POST acts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.config import Config
from scheduler.dashboard.formats import url_segment
from scheduler.dashboard.forms import Form
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import CurrentVisitor, authorize
from scheduler.services.auth import Caller
from scheduler.store.database import Database

router = APIRouter()


@dataclass(frozen=True)
class Click:
    """What an action's handler is given."""

    db: Database
    config: Config
    caller: Caller
    name: str = ""
    """The name or id of the thing to act on."""
    project: str = ""
    choice: str = ""
    """The key of the button that was pressed, if the confirmation page offered a choice."""


@dataclass(frozen=True)
class Done:
    message: str
    """What was done, in the past tense, because it stays on the page while the page changes."""
    next_page: str = ""
    """Where the browser goes next, if not back to the page that it came from."""


@dataclass(frozen=True)
class Preview:
    """What a confirmation page says about one particular thing."""

    subject: str = ""
    """The name that a person knows the thing by, where its URL has only an id."""
    notes: Sequence[str] = ()
    choices: Mapping[str, str] = field(default_factory=dict)
    """The buttons' labels by their keys, the recommended one first."""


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
    preview: Callable[[Click], Preview] = lambda _: Preview()
    """An action that has no warning still asks first, if its preview has notes."""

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
        return _page(request, action, Click(db, config, visitor.caller, **request.path_params))

    @router.post(action.path)
    def act(
        request: Request, form: Form, visitor: CurrentVisitor, db: Db, config: Settings
    ) -> Response:
        choice = form.get("choice", "")
        click = Click(db, config, visitor.caller, choice=choice, **request.path_params)
        try:
            authorize(request, action.role, is_rate_limited=action.is_rate_limited)
            if not (action.warning or choice) and action.preview(click).notes:
                return redirect(request, action.url(**request.path_params))
            done = handler(click)
        except CrawlError as error:
            return _page(request, action, click, error)
        return redirect(
            request, done.next_page or action.back_url(**request.path_params), done.message
        )


def _page(
    request: Request, action: Action, click: Click, error: CrawlError | None = None
) -> Response:
    try:
        preview = action.preview(click)
    except CrawlError as refusal:  # the action itself would fail in the same way
        preview, error = Preview(), error or refusal
    return render(
        request,
        "action",
        error=error,
        action=action,
        subject=preview.subject or click.name,
        preview=preview,
        back=action.back_url(**request.path_params),
    )


def _fill(path: str, names: dict[str, str]) -> str:
    return path.format_map({key: url_segment(name) for key, name in names.items()})
