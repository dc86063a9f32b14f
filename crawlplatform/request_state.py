"""What the middlewares remember about one request, through all of its tries."""

from dataclasses import dataclass, field

from scrapy import Request

from crawlplatform.rules.fetch_methods import FetchMethod

TRIP = "_crawl_trip"  # a meta key
MOST_FREE_TRIES = 5
MOST_SECOND_OPINIONS = 2


@dataclass
class Trip:
    url: str
    way: FetchMethod = field(default_factory=FetchMethod)
    climbed_because: str = ""
    shell: bytes = field(default=b"", repr=False)
    """The answer that sent it to the browser."""
    on_trial: bool = False
    """It goes the cheap way, to see whether its domain still needs a dearer one."""
    blocks: int = 0
    proxy: str = ""
    """The id of the last that it went through."""
    proxy_in_doubt: bool = False
    pinned: bool = False
    failed_through: list[str] = field(default_factory=list)
    refused_through: list[str] = field(default_factory=list)
    context: str = ""
    """The browser's, all of whose requests use one proxy."""
    free_tries: int = 0
    second_opinions: int = 0
    was_filtered: bool = False

    def spend_free_try(self) -> bool:
        """For a failure that is probably, but not surely, no fault of the request's."""
        self.free_tries += 1
        return self.free_tries <= MOST_FREE_TRIES

    def ask_second_opinion(self) -> bool:
        """For a failure that may as well be the site's, which has then seen the request."""
        self.second_opinions += 1
        return self.second_opinions <= MOST_SECOND_OPINIONS


def trip_of(request: Request) -> Trip:
    """A redirect starts a new one, and so does a child that was given its parent's meta."""
    trip: Trip | None = request.meta.get(TRIP)
    if trip is None or trip.url != request.url:
        trip = request.meta[TRIP] = Trip(request.url)
    return trip


def again(request: Request) -> Request:
    """Another try, which does not count among Scrapy's retries."""
    trip_of(request).was_filtered |= not request.dont_filter
    return request.replace(dont_filter=True)


def resume(request: Request) -> Trip:
    """Once past the queue. A redirect would inherit ``dont_filter``, and could double a page."""
    trip = trip_of(request)
    if trip.was_filtered:
        request.dont_filter = trip.was_filtered = False
    return trip


def session_of(request: Request, *, sticky: bool) -> str | None:
    """Requests that share a cookie jar by name share a proxy and a user agent too."""
    jar = request.meta.get("cookiejar")
    return repr(jar) if sticky or jar is not None else None
