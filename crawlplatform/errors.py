"""The platform's errors, by what the caller should do about them.

Each has an HTTP status, by which the client raises the same error that the scheduler raised.
"""


class CrawlError(Exception):
    """Its message names the thing, the cause and the fix, and can be shown to a user."""

    status = 400


class InvalidError(CrawlError):
    """Fix the input."""

    status = 422


class TooLargeError(CrawlError):
    """Send less."""

    status = 413


class UnauthorizedError(CrawlError):
    """Present a valid token."""

    status = 401


class ForbiddenError(CrawlError):
    """Present a token with a stronger role."""

    status = 403


class NotFoundError(CrawlError):
    """Name something that exists."""

    status = 404


class ConflictError(CrawlError):
    """Give up: the state has changed, so the call no longer applies."""

    status = 409


class TooFastError(CrawlError):
    """Slow down."""

    status = 429


class ServerError(CrawlError):
    """Report a bug: the server is up, but the call failed or its reply cannot be read."""

    status = 500


class UnavailableError(CrawlError):
    """Try again later."""

    status = 503


class BusyError(UnavailableError):
    """Try again shortly. The call was refused before it had any effect."""

    def __init__(self, message: str, *, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """How many seconds to wait."""


def error_for(status: int, message: str) -> CrawlError:
    if status > 500:
        return UnavailableError(message)
    kinds = {kind.status: kind for kind in CrawlError.__subclasses__()}
    return kinds.get(status, CrawlError)(message)


def describe(error: BaseException) -> str:
    """An exception on one line, such as ``KeyError: 'price'``."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
