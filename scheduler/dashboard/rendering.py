"""Renders templates and redirects. Each template is compiled when it is first shown."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from crawlplatform.errors import CrawlError
from scheduler.dashboard import assets, charts, formats, paging
from scheduler.dashboard.session import set_cookie
from scheduler.services.exports import has_parquet

FLASH_COOKIE = "crawl_news"
MAX_FLASH_LENGTH = 300
# The script sends this with its refreshes, which must not consume a flash message that is meant for
# another tab.
REFRESH_HEADER = "crawl-refresh"

templates = Environment(
    loader=PackageLoader("scheduler.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= formats.FILTERS
templates.globals |= {
    "asset": assets.url_of,
    "sparkline": charts.sparkline,
    "neighbours": paging.neighbours,
    "has_parquet": has_parquet,
}


def render(
    request: Request,
    template: str,
    *,
    status: int = 200,
    error: CrawlError | None = None,
    **values: Any,
) -> Response:
    def url_with(**changes: object) -> str:
        """Return this page's URL with other parameters. The cursor is reset unless given."""
        query = {
            **_parameters(request),
            "log_from": None,
            "cursor": None,
            paging.trail_key("cursor"): None,
            **changes,
        }
        kept = {name: value for name, value in query.items() if value not in (None, "", [])}
        return quote(request.scope["path"]) + (f"?{urlencode(kept, doseq=True)}" if kept else "")

    flash = "" if REFRESH_HEADER in request.headers else request.cookies.get(FLASH_COOKIE, "")
    visitor = getattr(request.state, "visitor", None)
    common = {
        "request": request,
        "visitor": visitor,
        "csrf_token": visitor and visitor.csrf_token,
        "now": getattr(request.state, "now", None),
        "open_alerts": getattr(request.state, "open_alerts", 0),
        "flash": unquote(flash),
        "error": error,
        "url_with": url_with,
    }
    text = templates.get_template(f"{template}.html").render(common | values)
    # Scraped JSON may hold half of a surrogate pair.
    response = HTMLResponse(text.encode(errors="replace"), error.status if error else status)
    if flash:
        set_cookie(request, response, FLASH_COOKIE, "", 0)
    return response


def _parameters(request: Request) -> dict[str, str | list[str]]:
    """A parameter that is repeated gives a list."""
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    return {name: values if values[1:] else values[0] for name, values in given.items()}


def redirect(request: Request, path: str, flash: str = "") -> Response:
    """Redirect to a page, which shows the flash message once."""
    response = RedirectResponse(path, 303)
    if flash:
        set_cookie(request, response, FLASH_COOKIE, quote(flash[:MAX_FLASH_LENGTH], safe=""), 60)
    return response
