"""Checks a job's arguments against its spider, so that a mistyped one is not silently ignored."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from scrapy import Spider
from scrapy.settings import BaseSettings

from crawlplatform.attempt import spider_code
from crawlplatform.attempt.spider_code import NameUse

JOB_ID = "_job"  # scrapyd passes this to every spider
MAX_LISTED = 25
MIN_SIMILARITY = 0.8
COMPONENTS = (
    "ADDONS",
    "DOWNLOADER_MIDDLEWARES",
    "EXTENSIONS",
    "ITEM_PIPELINES",
    "SPIDER_MIDDLEWARES",
)
# Python's own words for a call that does not match a constructor's signature.
UNEXPECTED = re.compile(r"(?:__init__|from_crawler)\(\) got an unexpected keyword argument '(.+?)'")
REQUIRED = re.compile(r"(?:__init__|from_crawler)\(\) missing \d+ required .* arguments?: (.+)")


class ArgumentError(Exception):
    """The job's arguments do not fit its spider, so a retry would fail in the same way."""


class SpiderArguments:
    def __init__(self, spider: type[Spider], given: Mapping[str, str]) -> None:
        self._spider, self._given = spider, given

    def with_job_id(self, job_id: str) -> dict[str, str]:
        """Return the arguments, plus scrapyd's ``_job`` if the spider accepts it."""
        initializers = list(spider_code.initializers(self._spider))
        accepts = (
            JOB_ID in spider_code.named_parameters(self._spider)
            or spider_code.takes_any_name(initializers[-1])
            or (spider_code.takes_any_name(initializers[0]) and JOB_ID in self._use.read)
        )
        return {**self._given, JOB_ID: job_id} if accepts else dict(self._given)

    def check(self, settings: BaseSettings, egg: Path) -> list[str]:
        """Raise ArgumentError for a misspelt argument. Return a warning for any other unused one.

        Scrapy allows an unused argument, and some of scrapyd's clients add their own. So only one
        that resembles an argument of the spider is an error.
        """
        warnings = []
        for name in sorted(self._given.keys() - spider_code.named_parameters(self._spider)):
            if name in self._use.read or name.startswith("_") or hasattr(self._spider, name):
                continue
            meant = self._closest(name)
            if (self._use.is_dynamic and not meant) or _is_used_elsewhere(name, settings, egg):
                continue
            if meant and not self._use.is_dynamic:
                raise self._unknown(name)
            warnings.append(
                f"The argument {name!r} seems to have no effect: no code of the spider names it"
                f"{self._hint(name)} {self._listing()}"
            )
        return warnings

    def raise_if_to_blame(self, error: Exception) -> None:
        """Raise ArgumentError if the arguments caused an error in the spider's constructor."""
        text, name = str(error), self._spider.name
        if isinstance(error, TypeError):
            if (match := UNEXPECTED.search(text)) and match[1] in self._given:
                raise self._unknown(match[1])
            known = spider_code.named_parameters(self._spider)
            if (match := REQUIRED.search(text)) and known >= set(match[1].split("'")[1::2]):
                raise ArgumentError(f"{name} needs a value for {match[1]}. {self._listing()}")
        if isinstance(error, ValueError):
            for argument, value in self._given.items():
                if value and repr(value) in text:
                    raise ArgumentError(f"{name} refused the value of {argument!r}: {text}")

    @cached_property
    def _use(self) -> NameUse:
        return spider_code.find_name_use(self._spider)

    @cached_property
    def _valid(self) -> list[str]:
        """The constructors' parameters, followed by the other names that can be arguments."""
        declared = spider_code.named_parameters(self._spider)
        is_open = spider_code.takes_any_name(next(spider_code.initializers(self._spider)))
        others = self._use.arguments - declared if is_open else set()
        return [name for name in sorted(declared) + sorted(others) if not name.startswith("_")]

    def _unknown(self, name: str) -> ArgumentError:
        problem = f"{self._spider.name} has no argument {name!r}"
        return ArgumentError(f"{problem}{self._hint(name)} {self._listing()}")

    def _hint(self, name: str) -> str:
        return f"; did you mean {meant!r}?" if (meant := self._closest(name)) else "."

    def _closest(self, name: str) -> str:
        free = {each.lower(): each for each in self._valid if each not in self._given}
        swapped = [each for each in free if sorted(each) == sorted(name.lower())]
        close = swapped or get_close_matches(name.lower(), free, 1, MIN_SIMILARITY)
        return free[close[0]] if close else ""

    def _listing(self) -> str:
        if not self._valid:
            return "It takes no arguments."
        more = len(self._valid) - MAX_LISTED
        listed = ", ".join(self._valid[:MAX_LISTED]) + (f" and {more} more" if more > 0 else "")
        return f"Its arguments are: {listed}."


def _is_used_elsewhere(name: str, settings: BaseSettings, egg: Path) -> bool:
    """Whether a feed's URI, the project's other code or a component may read the attribute."""
    if f"%({name})" in f"{list(settings.getdict('FEEDS'))} {settings['FEED_URI']}":
        return True
    word = re.escape(name)
    pattern = re.compile(rf"""spider\.{word}\b|spider\s*,\s*["']{word}["']""")
    for path in _source_files(settings, egg):
        with suppress(OSError):
            if name in (source := path.read_text("utf-8", "replace")) and pattern.search(source):
                return True
    return False


def _source_files(settings: BaseSettings, egg: Path) -> Iterator[Path]:
    """Yield the project's modules, and those of each package that it takes components from."""
    yield from egg.rglob("*.py")
    paths = (path for name in COMPONENTS for path in settings.getwithbase(name))
    modules = (path if isinstance(path, str) else path.__module__ for path in paths)
    for package in {module.partition(".")[0] for module in modules}:
        with suppress(ImportError, ValueError):
            if (spec := find_spec(package)) and spec.origin:  # this imports nothing
                origin = Path(spec.origin)
                yield from origin.parent.rglob("*.py") if spec.parent else [origin]
