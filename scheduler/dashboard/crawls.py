"""/urls, which crawls single URLs. The paths /crawl and /crawls belong to the API."""

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.forms import Form, validate
from scheduler.dashboard.rendering import REFRESH_HEADER, redirect, render
from scheduler.dashboard.session import authorize
from scheduler.services import url_crawls
from scheduler.services.url_crawls import CrawlRequest

router = APIRouter()

PAGE_SIZE = 30


@router.get("/urls")
def show_crawls(request: Request, db: Db, cursor: str = "") -> Response:
    return render(request, "crawls", page=url_crawls.list_newest(db, PAGE_SIZE, cursor), form={})


@router.post("/urls")
def submit_crawl(request: Request, form: Form, db: Db, config: Settings) -> Response:
    fields = {name: form[name] for name in ("url", "engine", "extract") if form.get(name)}
    try:
        authorize(request, Role.SUBMIT, is_rate_limited=True)
        crawl = url_crawls.submit(db, config, validate(CrawlRequest, fields))
    except CrawlError as error:
        page = url_crawls.list_newest(db, PAGE_SIZE)
        return render(request, "crawls", error=error, page=page, form=form)
    return redirect(request, f"/urls/{crawl.id}")


@router.get("/urls/{crawl_id}")
def show_crawl(request: Request, crawl_id: str, db: Db) -> Response:
    try:
        crawl = url_crawls.get(db, crawl_id)
    except NotFoundError:
        # The API removes a crawl that is cancelled in the queue, perhaps while its page is open.
        return render(request, "no_crawl", status=200 if REFRESH_HEADER in request.headers else 404)
    return render(request, "crawl", crawl=crawl)


@Action(
    "/urls/{name}/cancel",
    "Cancel crawl",
    Role.SUBMIT,
    "The page will not be fetched.",
    preview=lambda click: Preview(url_crawls.get(click.db, click.name).url),
)
def cancel_crawl(click: Click) -> Done:
    url_crawls.cancel(click.db, click.name, keep=True)
    return Done("You cancelled the crawl.")
