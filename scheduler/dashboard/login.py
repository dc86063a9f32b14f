"""/login and /logout"""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from crawlplatform.errors import CrawlError
from scheduler.api.dependencies import Db
from scheduler.dashboard.forms import Form
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import (
    LOGIN_COOKIE,
    check_csrf,
    csrf_token_for,
    require_login,
    set_cookie,
)
from scheduler.services import auth
from scheduler.store.auth import logins

router = APIRouter()

# Before there is a login, the form's CSRF token is derived from this cookie.
GUEST_COOKIE = "crawl_guest"
# Browsers read a backslash as a slash and drop tabs, so either could turn a path into another
# host's URL.
LOCAL_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")


@router.get("/login")
async def show_login(
    request: Request, next_path: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    return _render_form(request, next_path)


@router.post("/login")
def log_in(request: Request, form: Form, db: Db) -> Response:
    next_path, guest = form.get("next", "/"), request.cookies.get(GUEST_COOKIE)
    try:
        check_csrf(request, form, guest and csrf_token_for(guest))
        previous_login = request.cookies.get(LOGIN_COOKIE, "")
        secret = auth.log_in(db, form.get("token", "").strip(), previous_login)
    except CrawlError as error:
        return _render_form(request, next_path, error)
    response = redirect(request, next_path if LOCAL_PATH.fullmatch(next_path) else "/")
    set_cookie(request, response, LOGIN_COOKIE, secret, int(logins.LOGIN_LIFETIME.total_seconds()))
    return response


@router.get("/logout")
async def redirect_from_logout(request: Request) -> Response:
    """Logging out of an expired login leads to the login page, which then leads here."""
    return redirect(request, "/")


@router.post("/logout", dependencies=[Depends(require_login)])
def log_out(request: Request, db: Db) -> Response:
    with db.write() as tx:
        logins.revoke(tx, request.cookies.get(LOGIN_COOKIE, ""))
    response = redirect(request, "/login", "You are logged out.")
    set_cookie(request, response, LOGIN_COOKIE, "", 0)
    return response


def _render_form(request: Request, next_path: str, error: CrawlError | None = None) -> Response:
    guest = request.cookies.get(GUEST_COOKIE) or secrets.token_hex(16)
    response = render(
        request, "login", error=error, next_path=next_path, csrf_token=csrf_token_for(guest)
    )
    set_cookie(request, response, GUEST_COOKIE, guest, None)
    return response
