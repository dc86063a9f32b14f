"""Mounts the dashboard behind the API's routes, and turns its errors into pages."""

from functools import cache
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from starlette.datastructures import MutableHeaders, State
from starlette.exceptions import HTTPException
from starlette.routing import Match, Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scheduler.api import errors
from scheduler.dashboard.forms import FILE_FIELD
from scheduler.dashboard.rendering import redirect, render, templates
from scheduler.dashboard.session import NotLoggedInError, StaleFormError, require_login

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would send a form's Origin header as null.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
API_PREFIXES = ("/api/", "/protocol/")


class FallbackMount(Mount):
    """A mount at `/` that leaves the API its own 404s, 405s and trailing-slash redirects."""

    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        super().__init__("/", app)
        self._api_routes = list(api.routes)

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        trimmed = {**scope, "path": scope["path"].rstrip("/")}
        if (
            scope["type"] != "http"
            or scope["path"].startswith(API_PREFIXES)
            or any(route.matches(trimmed)[0] != Match.NONE for route in self._api_routes)
        ):
            return Match.NONE, {}
        return super().matches(scope)


def with_dashboard(api: FastAPI) -> FastAPI:
    @cache
    def pages() -> ASGIApp:
        return _create_pages(api.state)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await pages()(dict(scope), receive, send_with_headers)

    api.routes.append(FallbackMount(serve, api))
    return api


def _create_pages(state: State) -> FastAPI:
    # The pages are imported at the first visit, so that the scheduler starts sooner.
    from scheduler.dashboard import (
        actions,
        alerts,
        assets,
        crawls,
        data,
        data_item,
        domains,
        downloads,
        job_actions,  # noqa: F401 - importing it registers its actions
        jobs,
        login,
        new_job,
        nodes,
        overview,
        proxies,
        releases,
        schedule_actions,  # noqa: F401
        schedule_editor,
        schedules,
    )

    templates.globals["actions"] = actions.ACTIONS
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state = state
    app.include_router(assets.router)
    app.include_router(login.router)
    pages = (overview, schedules, schedule_editor, jobs, downloads, domains, proxies, nodes)
    for module in (*pages, releases, alerts, crawls, new_job, data, data_item, actions):
        app.include_router(module.router, dependencies=[Depends(require_login)])
    app.add_exception_handler(NotLoggedInError, _send_to_login)
    app.add_exception_handler(StaleFormError, _offer_to_resend)
    for error_type in errors.HANDLED_ERRORS:
        app.add_exception_handler(error_type, _show_error)
    return app


async def _send_to_login(request: Request, _: Exception) -> Response:
    next_path = request.scope["raw_path"].decode("latin-1")
    if query := request.scope["query_string"].decode("latin-1"):
        next_path += f"?{query}"
    return redirect(
        request, "/login" if next_path == "/" else f"/login?{urlencode({'next': next_path})}"
    )


async def _offer_to_resend(request: Request, stale: Exception) -> Response:
    assert isinstance(stale, StaleFormError)
    file_field = FILE_FIELD if stale.had_file else None
    return render(request, "resend", status=403, fields=stale.fields, file_field=file_field)


async def _show_error(request: Request, error: Exception) -> Response:
    status, message = errors.status_and_message(request, error)
    if isinstance(error, HTTPException) and status in (404, 405):
        if "text/html" not in request.headers.get("accept", ""):
            return errors.error_response(status, message)
        message = "there is no page at this address"
    heading = HTTPStatus(status).phrase.capitalize()
    return render(request, "error", status=status, heading=heading, message=message, code=status)
