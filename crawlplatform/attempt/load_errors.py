"""Watches a crawl's log for errors that mean that a module or a file is missing."""

import logging

from crawlplatform import scrapy_internals
from crawlplatform.errors import describe

MAX_CAUSES = 10


class LoadErrors(logging.Handler):
    """The log also has the errors that Scrapy or the project catches, which fail no request."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.first = self.disabled_component = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR and isinstance(record.exc_info, tuple):
            self.add(record.exc_info[1])
        elif explanation := scrapy_internals.component_without_library(record):
            self.disabled_component = self.disabled_component or explanation

    def add(self, error: BaseException | None) -> None:
        for _ in range(MAX_CAUSES):
            if self.first or error is None:
                return
            if isinstance(error, ImportError) or _is_missing_file(error):
                self.first = describe(error)
            error = error.__cause__


def _is_missing_file(error: BaseException) -> bool:
    """A Unix socket that is not there raises the same error, with a number but no file's name."""
    return isinstance(error, FileNotFoundError) and (error.errno is None or bool(error.filename))
