"""The browser's settings and errors. It does not import Playwright, which most jobs never need."""

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import is_asyncio_available

from crawlplatform.exceptions import RequestLostError
from crawlplatform.meta import SCREENSHOT

PLAYWRIGHT_HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
OWN_BROWSER_SETTINGS = (
    "PLAYWRIGHT_CDP_URL",
    "PLAYWRIGHT_CONNECT_URL",
    "PLAYWRIGHT_BROWSER_PROVIDER",
)
NO_BROWSER = (
    "it needs a browser, and this machine has none; install the package chromium, or run "
    "`playwright install --with-deps chromium`"
)


class BrowserError(OSError):
    """An OSError, so that Scrapy retries it."""


class BrowserCrashError(BrowserError):
    """Chromium or its driver has died or hung."""


class PageCrashError(BrowserCrashError):
    """The renderer process of one page has died."""


def wants_screenshot(request: Request, settings: BaseSettings) -> bool:
    return bool(request.meta.get(SCREENSHOT, settings.getbool("CRAWL_SCREENSHOT")))


def require_asyncio() -> None:
    if not is_asyncio_available():
        raise RequestLostError("it needs a browser, and so asyncio; remove TWISTED_REACTOR")


def has_own_browser(settings: BaseSettings) -> bool:
    """Whether the project has set scrapy-playwright up with more than a local Chromium."""
    handlers = [_path(each) for each in settings.getdict("DOWNLOAD_HANDLERS").values()]
    return (
        any(settings[name] for name in OWN_BROWSER_SETTINGS)
        or settings.get("PLAYWRIGHT_BROWSER_TYPE", "chromium") != "chromium"
        or any("playwright" in path.lower() and path != PLAYWRIGHT_HANDLER for path in handlers)
    )


def take_over_playwright(settings: BaseSettings) -> None:
    """Remove scrapy-playwright's handler: it starts two drivers per job and skips our limits."""
    if has_own_browser(settings):
        return
    handlers = settings["DOWNLOAD_HANDLERS"]  # changed in place, so later add-ons can add to it
    for scheme in [key for key, each in handlers.items() if _path(each) == PLAYWRIGHT_HANDLER]:
        del handlers[scheme]


def _path(handler: object) -> str:
    return f"{handler.__module__}.{handler.__name__}" if isinstance(handler, type) else str(handler)
