"""Templates into replies. Each template is compiled when it is first shown."""

from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from crawlplatform.errors import CrawlError
from scheduler.dashboard import assets, charts, formats
from scheduler.dashboard.session import set_cookie

NEWS_COOKIE = "crawl_news"
LONGEST_NEWS = 300
# Sent by the script, whose refreshes must not use up the news that is meant for another tab.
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
templates.globals |= {"asset": assets.address_of, "sparkline": charts.sparkline}


def render(
    request: Request,
    template: str,
    *,
    status: int = 200,
    refusal: CrawlError | None = None,
    **values: Any,
) -> Response:
    def varied(**changes: object) -> str:
        """This page's address with other parameters, and from its start unless they say where."""
        query = {**request.query_params, "cursor": None, **changes}
        kept = {name: value for name, value in query.items() if value not in (None, "")}
        return quote(request.scope["path"]) + (f"?{urlencode(kept)}" if kept else "")

    news = "" if REFRESH_HEADER in request.headers else request.cookies.get(NEWS_COOKIE, "")
    visitor = getattr(request.state, "visitor", None)
    common = {
        "request": request,
        "visitor": visitor,
        "proof": visitor and visitor.proof,
        "now": getattr(request.state, "now", None),
        "open_alerts": getattr(request.state, "open_alerts", 0),
        "news": unquote(news),
        "refusal": refusal,
        "varied": varied,
    }
    text = templates.get_template(f"{template}.html").render(common | values)
    # Scraped JSON may hold half of a surrogate pair.
    response = HTMLResponse(text.encode(errors="replace"), refusal.status if refusal else status)
    if news:
        set_cookie(request, response, NEWS_COOKIE, "", 0)
    return response


def go_to(request: Request, path: str, news: str = "") -> Response:
    """The news is shown once, on the page that the browser arrives at."""
    response = RedirectResponse(path, 303)
    if news:
        set_cookie(request, response, NEWS_COOKIE, quote(news[:LONGEST_NEWS], safe=""), 60)
    return response
