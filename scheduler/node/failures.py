"""Keeps the node's loops running after a bad reply or an unexpected exception."""

import logging

from crawlplatform.errors import CrawlError, describe

logger = logging.getLogger(__name__)


class FailureLog:
    """A context manager that logs and swallows exceptions. Repeats in a row are logged once."""

    def __init__(self, message: str, *, reraise: tuple[type[Exception], ...] = ()) -> None:
        self._message, self._reraise = message, reraise
        self.last = ""  # the error of the latest use, or "" if that succeeded

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            self.last = ""
            return False
        if isinstance(error, self._reraise):
            return False
        expected = isinstance(error, CrawlError | OSError)
        if (text := (expected and str(error)) or describe(error)) != self.last:
            logger.warning("%s: %s", self._message, text, exc_info=None if expected else error)
        self.last = text
        return True
