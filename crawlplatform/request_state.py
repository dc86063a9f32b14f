"""What the middlewares remember about one request through all of its tries."""

from dataclasses import dataclass, field

from scrapy import Request

from crawlplatform.meta import CRAWL_DELAY, DIRECT, REQUEST_STATE
from crawlplatform.rules.fetch_methods import FetchMethod

MAX_FREE_TRIES = 5
MAX_OTHER_PROXY_TRIES = 2


@dataclass
class RequestState:
    url: str
    method: FetchMethod = field(default_factory=FetchMethod)
    escalated_because: str = ""
    unrendered_body: bytes = field(default=b"", repr=False)
    """The response that looked as if it needed JavaScript, and so led to the browser."""
    unreadable_because: str = ""
    """Why the HTTP client could not read the reply, if that led to the browser."""
    is_probe: bool = False
    """The request uses the cheapest method, to see whether its domain still needs a costly one."""
    bypasses_cache: bool = False
    is_unconditional: bool = False
    """The site answered 304, but the archive could not give the body."""
    block_pages: int = 0
    proxy: str = ""
    """The id of the proxy of the last try."""
    proxy_failed_recently: bool = False
    keeps_proxy: bool = False
    failed_proxies: list[str] = field(default_factory=list)
    blocked_proxies: list[str] = field(default_factory=list)
    browser_context: str = ""
    """All requests of one browser context use one proxy."""
    free_tries: int = 0
    other_proxy_tries: int = 0
    was_filtered: bool = False
    is_finished: bool = False

    def use_free_try(self) -> bool:
        """Allow another try after a failure that the request probably did not cause."""
        self.free_tries += 1
        return self.free_tries <= MAX_FREE_TRIES

    def use_other_proxy_try(self) -> bool:
        """Allow another proxy. The limit is low, because the site may have seen each try."""
        self.other_proxy_tries += 1
        return self.other_proxy_tries <= MAX_OTHER_PROXY_TRIES


def state_of(request: Request) -> RequestState:
    """A redirect inherits its parent's meta, but gets a new state because its URL differs."""
    state: RequestState | None = request.meta.get(REQUEST_STATE)
    if state is None or state.url != request.url:
        state = request.meta[REQUEST_STATE] = RequestState(request.url)
    return state


def begin(request: Request) -> None:
    """Drop the state that a new request inherited from a copy of a finished one."""
    if state_of(request).is_finished:
        request.meta[REQUEST_STATE] = RequestState(request.url)


def finish(request: Request) -> None:
    """Record that the request has had its last try, and that the spider gets the result.

    The platform's keys leave the meta, which a spider may put in an item or write as JSON.
    """
    state = state_of(request)
    state.is_finished = True
    if state.bypasses_cache:
        request.meta.pop("dont_cache", None)
    for key in (REQUEST_STATE, CRAWL_DELAY, DIRECT):
        request.meta.pop(key, None)


def try_again(request: Request) -> Request:
    """Return the request's next try, which does not count among Scrapy's retries."""
    state_of(request).was_filtered |= not request.dont_filter
    return request.replace(dont_filter=True)


def restore_filtering(request: Request) -> None:
    """Undo the ``dont_filter`` of ``try_again``. A redirect would inherit it and repeat a page."""
    state = state_of(request)
    if state.was_filtered:
        request.dont_filter = state.was_filtered = False


def session_of(request: Request, *, sticky: bool) -> str | None:
    """Requests that share a named cookie jar also share a proxy and a user agent."""
    jar = request.meta.get("cookiejar")
    return repr(jar) if sticky or jar is not None else None
