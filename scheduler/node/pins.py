"""Works out which installed packages a crawl depends on, and a project may thus not replace."""

from collections.abc import Iterable, Mapping
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from scheduler.policy.pins import ORIGIN_MARK, conflicts, set_aside_notices

PLATFORM = "crawlplatform"
# No crawl imports these, so a project may bring any version of its own.
SERVERS_ONLY = {
    *("alembic", "anyio", "apprise", "apscheduler", "cronsim", "dulwich", "fastapi"),
    *("fastapi-offline", "httptools", "jinja2", "pip", "poetry-core", "prometheus-client"),
    *("python-multipart", "pyyaml", "rich", "scrapyd", "scrapyd-client", "sqlalchemy", "typer"),
    "uvicorn",
}
# Only the built-in spiders need these, and projects often pin other versions of what they bring.
BUILT_IN_ONLY = {"chardet", "markdownify", "trafilatura"}
REPLACEABLE = SERVERS_ONLY | BUILT_IN_ONLY


def platform_pins() -> dict[str, str]:
    """Return the installed version of each package that the platform imports in a crawl."""
    pins: dict[str, str] = {}
    todo = [PLATFORM]
    while todo:
        name = canonicalize_name(todo.pop())
        if name not in pins and name not in REPLACEABLE and (version := _installed(name)):
            pins[name] = version
            todo += (each.name for each in for_this_machine(metadata.requires(name) or ()))
    return pins


def for_this_machine(lines: Iterable[str], extra: str = "") -> list[Requirement]:
    parsed = map(Requirement, lines)
    return [each for each in parsed if not each.marker or each.marker.evaluate({"extra": extra})]


def to_install(requirements: Iterable[str], platform: Mapping[str, str]) -> list[Requirement]:
    """Return what pip is asked for: the requirements, without pins on the platform's packages."""
    wanted = for_this_machine(requirements)
    for each in conflicts(wanted, platform):
        each.specifier, each.url = SpecifierSet(), None
    return _without_platform(wanted)


def project_notices(
    requirements: Iterable[str], locked: Iterable[str], platform: Mapping[str, str]
) -> list[str]:
    """Return notices of a project's own pins that the platform's versions replace."""
    direct = set_aside_notices("The project", for_this_machine(requirements), platform)
    return direct + set_aside_notices("The lock file", for_this_machine(locked), platform)


def replaces_installed(pins: Iterable[str], platform: Mapping[str, str]) -> bool:
    """Whether a pin asks for another version of a package that only the node's servers use."""
    wanted = for_this_machine(pin.partition(ORIGIN_MARK)[0] for pin in pins)
    return any(
        _installed(each.name) and not is_satisfied(each)
        for each in wanted
        if canonicalize_name(each.name) not in platform
    )


def _without_platform(wanted: list[Requirement]) -> list[Requirement]:
    """Replace crawlplatform with the extras asked of it, so pip ignores the servers' libraries."""
    others = [each for each in wanted if canonicalize_name(each.name) != PLATFORM]
    optional = [line for line in metadata.requires(PLATFORM) or () if "extra ==" in line]
    for extra in {extra for each in wanted if each not in others for extra in each.extras}:
        for each in for_this_machine(optional, extra):
            each.marker = None
            others.append(each)
    return others


def is_satisfied(requirement: Requirement) -> bool:
    """Whether an installed package meets the requirement. False if only pip could tell."""
    version = None if requirement.url or requirement.extras else _installed(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
