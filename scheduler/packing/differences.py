"""Lists how a project will run differently on a node than under ``scrapy crawl``."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from crawlplatform.masking import mask_url
from scheduler.node.pins import platform_pins, project_notices
from scheduler.packing.code_scan import Findings, Setting, scan
from scheduler.packing.contents import Contents
from scheduler.packing.selection import Omission
from scheduler.policy.pins import SET_ASIDE, python_notices
from scheduler.policy.units import show_names

PLACES_SHOWN = 3
ABSOLUTE_PATH = re.compile(r"/(?!dev/)[^/]|~|[A-Za-z]:[\\/]|file:|sqlite:////")
LOOPBACK = re.compile(r"(^|[/@])(localhost|127\.0\.0\.1)\b")


@dataclass(frozen=True)
class Difference:
    topic: str
    text: str


class Override(NamedTuple):
    """What happens to a setting on a node, if ``applies`` is true of the project's value."""

    topic: str
    effect: str
    applies: Callable[[Setting], bool] = lambda setting: bool(setting.value)


def _is_off(setting: Setting) -> bool:
    return not setting.value


def _names(text: str) -> Callable[[Setting], bool]:
    return lambda setting: any(text in each for each in setting.texts)


_NO_CONSOLE = "is turned off, because it opens a port that runs code."
_RATE_LIMIT = "applies within one job. The domain's rate limit applies too, and may be stricter."
OVERRIDES = {
    "LOG_FILE": Override("Settings", "is ignored. The log is stored with the job."),
    "LOG_ENABLED": Override("Settings", "is turned on, because a job always has a log.", _is_off),
    "JOBDIR": Override("Settings", "is ignored. Use `resume = true` for a crawl that can resume."),
    "TELNETCONSOLE_ENABLED": Override("Settings", _NO_CONSOLE),
    "REMOTE_CONTROL_ENABLED": Override("Settings", _NO_CONSOLE),
    "SPIDER_LOADER_WARN_ONLY": Override(
        "Settings", "is ignored by a deploy, which is refused if a spider cannot be imported."
    ),
    "DOWNLOAD_DELAY": Override("Settings", _RATE_LIMIT),
    "CONCURRENT_REQUESTS_PER_DOMAIN": Override("Settings", _RATE_LIMIT),
    "SCHEDULER": Override(
        "Settings", "is replaced by the platform's own frontier.", _names("scrapy_redis.")
    ),
    "DOWNLOAD_HANDLERS": Override(
        "Settings",
        "names scrapy-playwright's handler. For Chromium, the platform's browser replaces it.",
        _names("scrapy_playwright."),
    ),
    "HTTPCACHE_ENABLED": Override(
        "HTTP cache",
        "is on. Each node keeps its own cache between jobs, so a schedule may get old pages. "
        "Turn it off, or set HTTPCACHE_EXPIRATION_SECS below the schedule's interval.",
    ),
}
PATH_SETTINGS = ("FEEDS", "FEED_URI", "FILES_STORE", "IMAGES_STORE", "HTTPCACHE_DIR")
ADDRESS_SETTINGS = ("REDIS_URL", "REDIS_HOST", "MONGO_URI", "SPLASH_URL", "DATABASE_URL")
ROBOTS_SETTING = "ROBOTSTXT_OBEY"

FOR_EVERY_PROJECT = [
    Difference(
        "Dates",
        "Stored items have dates and times in ISO 8601, as in 2030-01-31T18:30:00. Scrapy 2.17 "
        "and older wrote 2030-01-31 18:30:00 in JSON feeds.",
    ),
    Difference(
        "Rate limits",
        "All jobs together keep to each domain's limit, by default 1 request a second. "
        "`crawlctl domains set` raises it.",
    ),
    Difference(
        "Environment",
        "A job does not see this shell's variables. Store the ones that it needs with "
        "`crawlctl secrets set`, and name them in its `secrets`.",
    ),
]


def of_pins(contents: Contents) -> list[Difference]:
    """Compare the project's pins with this installation, as a node will with its own."""
    needs = contents.dependencies
    notices = project_notices(map(str, needs.requirements), needs.locked, platform_pins())
    return [Difference("Pins", f"{each} {SET_ASIDE}") for each in notices]


def of_installation(contents: Contents, pythons: list[str]) -> list[Difference]:
    """Compare the Python and the package indexes that the project asks for with the nodes'."""
    notices = python_notices(contents.dependencies.requires_python, pythons)
    return [Difference("Installation", each) for each in (*notices, *contents.notices)]


def find(contents: Contents) -> list[Difference]:
    """Return the differences that the project's own files show."""
    names = [*OVERRIDES, *PATH_SETTINGS, *ADDRESS_SETTINGS, ROBOTS_SETTING]
    code = {name: each for name, each in contents.files.items() if not isinstance(each, bytes)}
    findings = scan(code, contents.settings_module, names)
    places: dict[Difference, list[str]] = defaultdict(list)
    for difference, place in (*_settings(findings), *_paths(findings, contents)):
        places[difference].append(place)
    found = [Difference(each.topic, f"{each.text} ({_list(at)})") for each, at in places.items()]
    if not any(each.name == ROBOTS_SETTING for each in findings.settings):
        found.append(Difference("Settings", f"{ROBOTS_SETTING} is not set, and is on by default."))
    return [*found, *_omitted_files(contents)]


def _settings(findings: Findings) -> Iterator[tuple[Difference, str]]:
    for each in findings.settings:
        if (override := OVERRIDES.get(each.name)) and override.applies(each):
            yield Difference(override.topic, f"{each.name} {override.effect}"), each.place
        if each.name in ADDRESS_SETTINGS and any(map(LOOPBACK.search, each.texts)):
            text = f"{each.name} names localhost, which will be the node that runs the job."
            yield Difference("Settings", text), each.place


def _paths(findings: Findings, contents: Contents) -> Iterator[tuple[Difference, str]]:
    for each in findings.settings:
        if each.name not in PATH_SETTINGS or not each.value:
            continue
        for path in each.paths:
            if ABSOLUTE_PATH.match(path):
                yield _on_the_node(f"{each.name} writes to {mask_url(path)}"), each.place
            elif ":" not in path and each.name != "HTTPCACHE_DIR":
                text = f"{each.name} writes in a node's working folder, and not in this one."
                yield Difference("Local paths", text), each.place
    for path, place in findings.paths:
        if ABSOLUTE_PATH.match(path) or path.startswith("../"):
            yield _on_the_node(f"The code opens {path}"), place
        elif why := _why_omitted(path.removeprefix("./"), contents):
            text = f"The code opens {path}, which is not shipped because {why}. See --include."
            yield Difference("Local paths", text), place


def _on_the_node(use: str) -> Difference:
    return Difference("Local paths", f"{use}, which will be a path on the node that runs the job.")


def _why_omitted(path: str, contents: Contents) -> Omission | None:
    if path in contents.files or not (contents.checkout.root / path).is_file():
        return None
    omitted = contents.selection.omitted.items()
    return next(
        (why for name, why in omitted if f"{path}/".startswith(name.rstrip("/") + "/")), None
    )


def _omitted_files(contents: Contents) -> Iterator[Difference]:
    """Name what git ignores inside the project's package, where a spider may well need it."""
    package = contents.settings_module.partition(".")[0]
    names = [
        name
        for name, why in contents.selection.omitted.items()
        if why is Omission.IGNORED
        and name.removeprefix("src/").startswith(f"{package}/")
        and name not in contents.files
    ]
    if names:
        yield Difference("Files", f"Not shipped, because git ignores them: {_list(names)}.")


def _list(names: list[str]) -> str:
    return show_names(names, PLACES_SHOWN)
