"""The exceptions with which the platform ends a request inside a crawl.

errors.py has those that cross the API, and does not import Scrapy.
"""

from scrapy.exceptions import IgnoreRequest

TOO_COSTLY = "the page takes over"  # in the cause of a page that has passed a limit on its cost


class RequestLostError(IgnoreRequest):
    """The platform gave up on a request, so its job is not complete."""


class PrivateAddressError(RequestLostError):
    """A public site may have led the request to a private address or a file."""


class PageTooCostlyError(Exception):
    """A callback has used the selector of a page that passes the limits on parsing."""


class ClosedFirstError(IgnoreRequest):
    """The request was still waiting when the spider closed, and was never sent."""


class ProxyFaultError(Exception):
    """The proxy caused the failure, so the request is sent again without using a retry."""
