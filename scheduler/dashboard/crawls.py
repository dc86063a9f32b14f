"""/urls, which crawls single URLs. The paths /crawl and /crawls belong to the API."""

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.dashboard.actions import Action, Click, Done, Preview
from scheduler.dashboard.forms import Form, validate
from scheduler.dashboard.rendering import redirect, render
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
    return render(request, "crawl", crawl=url_crawls.get(db, crawl_id))


@Action(
    "/urls/{name}/cancel",
    "Cancel crawl",
    Role.SUBMIT,
    "The page will not be fetched.",
    preview=lambda click: Preview(url_crawls.get(click.db, click.name).url),
)
def cancel_crawl(click: Click) -> Done:
    url_crawls.cancel(click.db, click.name)
    return Done("The crawl is cancelled.", "/urls")
