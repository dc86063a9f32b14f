"""Mounts the dashboard behind the API's routes, and turns its errors into pages."""

from functools import cache
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crawlplatform.errors import CrawlError
from scheduler.api.errors import refusal
from scheduler.dashboard.rendering import go_to, render, templates
from scheduler.dashboard.session import NotLoggedInError, admit
from scheduler.policy.validation_errors import format_errors

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would give a form's origin as null.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
API_PREFIXES = ("/api/", "/protocol/")


def with_dashboard(api: FastAPI) -> FastAPI:
    not_found = api.router.default

    @cache
    def pages() -> ASGIApp:
        return create_pages(api)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] != "http" or scope["path"].startswith(API_PREFIXES):
            await not_found(scope, receive, send)
        else:
            await pages()(dict(scope), receive, send_guarded)

    api.router.default = serve
    return api


def create_pages(api: FastAPI) -> FastAPI:
    # Imported at the first visit, so that the scheduler starts sooner.
    from scheduler.dashboard import (
        actions,
        alerts,
        assets,
        crawls,
        domains,
        downloads,
        jobs,
        login,
        nodes,
        overview,
        proxies,
        releases,
        schedule_editor,
        schedules,
    )

    templates.globals["actions"] = actions.ACTIONS
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state = api.state
    app.state.api = api
    app.include_router(assets.router)
    app.include_router(login.router)
    pages = (overview, schedules, schedule_editor, jobs, downloads, domains, proxies, nodes)
    for module in (*pages, releases, alerts, crawls, actions):
        app.include_router(module.router, dependencies=[Depends(admit)])
    app.add_exception_handler(NotLoggedInError, _send_to_login)
    for kind in (CrawlError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _send_to_login(request: Request, _: Exception) -> Response:
    asked = request.scope["raw_path"].decode("latin-1")
    if query := request.scope["query_string"].decode("latin-1"):
        asked += f"?{query}"
    return go_to(request, "/login" if asked == "/" else f"/login?{urlencode({'next': asked})}")


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case CrawlError():
            status, message = error.status, str(error)
        case RequestValidationError():
            status, message = 422, format_errors(error.errors())
        case HTTPException(status_code=404 | 405):
            if "text/html" not in request.headers.get("accept", ""):
                route = f"{request.method} {request.url.path}"
                return refusal(error.status_code, f"there is no route {route}; /docs lists them")
            status, message = error.status_code, "there is no page at this address"
        case HTTPException():
            status, message = error.status_code, error.detail
        case ClientDisconnect():
            status, message = 400, "the form was cut short"
        case _:
            status, message = 500, "the scheduler has a fault; its log has the traceback"
    heading = HTTPStatus(status).phrase.capitalize()
    return render(request, "error", status=status, heading=heading, message=message, code=status)
