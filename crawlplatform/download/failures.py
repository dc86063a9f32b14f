"""Words the failure of a download, for which Scrapy gives an empty message or Twisted's repr."""

from collections.abc import Iterator
from typing import TypeVar

from OpenSSL import SSL
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, ResponseDataLossError
from twisted.internet.defer import CancelledError
from twisted.internet.error import ConnectionClosed

from crawlplatform.download.trust import UntrustedCertificateError
from crawlplatform.http1 import MalformedReplyError

E = TypeVar("E", bound=BaseException)

TRUNCATED_BODY = "the body is truncated"
NO_REPLY = "the connection closed before the site had sent a reply's headers"
NOT_TLS = ("wrong version number", "record layer failure", "packet length too long")


def find_cause(error: BaseException, kind: type[E]) -> E | None:
    return next((each for each in _causes(error) if isinstance(each, kind)), None)


def is_unreadable(error: BaseException) -> bool:
    """Whether the site answered in a way that the HTTP client does not understand."""
    if tls_error := find_cause(error, SSL.Error):
        return _reason_of(tls_error) not in NOT_TLS
    return find_cause(error, MalformedReplyError) is not None


def explain(error: Exception, request: Request, crawler: Crawler) -> str:
    """Return a better message than the error's own, or ""."""
    if isinstance(error, DownloadCancelledError):
        # A cancellation without a message is how Scrapy ends a body that outgrows the limit.
        is_silent = isinstance(error.__cause__, CancelledError) and not str(error)
        is_about_size = is_silent or "download max size" in str(error)
        return too_large(request, crawler) if is_about_size and max_size(request, crawler) else ""
    if untrusted := find_cause(error, UntrustedCertificateError):
        return str(untrusted)
    if malformed := find_cause(error, MalformedReplyError):
        return unreadable(malformed)
    if tls_error := find_cause(error, SSL.Error):
        return _explain_tls(_reason_of(tls_error))
    if isinstance(error, ResponseDataLossError):
        return "" if str(error) else f"{TRUNCATED_BODY}, because the connection closed early"
    return NO_REPLY if find_cause(error, ConnectionClosed) else ""


def unreadable(error: MalformedReplyError) -> str:
    return f"the reply is not valid HTTP, because {error}"


def max_size(request: Request, crawler: Crawler) -> int:
    """Return the limit on a response's body, as Scrapy finds it. 0 means no limit."""
    of_spider = getattr(crawler.spider, "download_maxsize", None)
    default = crawler.settings.getint("DOWNLOAD_MAXSIZE") if of_spider is None else of_spider
    return int(request.meta.get("download_maxsize", default) or 0)


def too_large(request: Request, crawler: Crawler, what: str = "the response") -> str:
    limit = max_size(request, crawler)
    name = "download_maxsize" if "download_maxsize" in request.meta else "DOWNLOAD_MAXSIZE"
    size = f"{limit:,} bytes" if limit % 2**20 else f"{limit // 2**20}MB"
    return f"{what} is larger than the limit of {size} ({name} = {limit})"


def _explain_tls(reason: str) -> str:
    if reason in NOT_TLS:
        return f"the site did not answer with TLS ({reason}); try http:// or another port"
    return (
        f"the TLS connection failed ({reason}); if the site's TLS is outdated, set "
        "DOWNLOAD_TLS_MIN_VERSION or DOWNLOADER_CLIENT_TLS_CIPHERS in the project"
    )


def _reason_of(error: SSL.Error) -> str:
    """pyOpenSSL's argument is usually a list of (library, function, reason)."""
    match error.args:
        case [[[_, _, str(reason)], *_]]:
            return reason
    return str(error)


def _causes(error: BaseException) -> Iterator[BaseException]:
    """Scrapy's error is caused by one of Twisted's, whose ``reasons`` hold the real ones."""
    for failure in getattr(error.__cause__, "reasons", ()):
        yield failure.value
