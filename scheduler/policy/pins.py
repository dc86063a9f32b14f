"""Reads and compares pins: the exact versions of libraries, written as pip's constraints.

A pin is ``name==version``. For a library that came from a URL, a comment follows with its origin,
``REPOSITORY@COMMIT`` or ``FILE@HASH``, since it can change while its version stays the same.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

ORIGIN_MARK = " # "
SHORT_REVISION = 10
MAX_SEPARATE_NOTICES = 3
SET_ASIDE = "The platform's version is used."
PINS_MAY_BE_THE_CAUSE = (
    "A library's version may also be the cause: this release has pins that were set aside, and the "
    "spider has not yet succeeded in it. `crawlctl releases {project}` lists them."
)


def write_pin(name: str, version: str, origin: str = "") -> str:
    return f"{canonicalize_name(name)}=={version}" + (origin and ORIGIN_MARK + origin)


def name_of(pin: str) -> str:
    return canonicalize_name(pin.partition("==")[0])


def origin_of(pin: str) -> str:
    return pin.partition(ORIGIN_MARK)[2]


def write_origin(url: str, revision: str) -> str:
    return f"{PurePosixPath(urlsplit(url).path.partition('@')[0]).name}@{revision}"


def at_revision(url: str, revision: str) -> str:
    """Give a git URL, as pip writes them, another branch, tag or commit."""
    parts = urlsplit(url)
    fragment = f"#{parts.fragment}" if parts.fragment else ""
    return f"{parts.scheme}://{parts.netloc}{parts.path.partition('@')[0]}@{revision}{fragment}"


def pin_of_url(requirement: Requirement, pins: Iterable[str]) -> str:
    """Return the pin of a library that is required by its URL, or "" if there is none."""
    from_urls = [pin for pin in pins if requirement.url and origin_of(pin)]
    by_name = (pin for pin in from_urls if name_of(pin) == canonicalize_name(requirement.name))
    # The name is only a guess if the project gave the URL alone.
    start = write_origin(requirement.url or "", "")
    return next(by_name, "") or next(
        (pin for pin in from_urls if origin_of(pin).startswith(start)), ""
    )


def describe_changes(before: Iterable[str], after: Iterable[str]) -> list[str]:
    """Name each library that was added, removed or moved to another version."""
    old, new = ({name_of(pin): _version(pin) for pin in pins} for pins in (before, after))
    return [
        f"{name} {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    ]


def conflicts(wanted: Iterable[Requirement], platform: Mapping[str, str]) -> list[Requirement]:
    """Return the requirements that the platform's own version of their library does not meet."""
    return [
        each
        for each in wanted
        if (version := platform.get(canonicalize_name(each.name)))
        and (each.url or not each.specifier.contains(version, prereleases=True))
    ]


def set_aside_notices(
    who: str, wanted: Iterable[Requirement], platform: Mapping[str, str]
) -> list[str]:
    """Return a notice for each conflict, or one for all if they are many, as in a lock file."""
    found = [
        (
            each.name,
            " from a URL" if each.url else each.specifier,
            platform[canonicalize_name(each.name)],
        )
        for each in conflicts(wanted, platform)
    ]
    if len(found) <= MAX_SEPARATE_NOTICES:
        return [
            f"{who} requires {name}{pin}, and the platform runs on {name} {version}."
            for name, pin, version in found
        ]
    listed = ", ".join(f"{name}{pin} (here {version})" for name, pin, version in found)
    return [f"{who} requires other versions of libraries that the platform runs on: {listed}."]


def python_notices(required: str, versions: Iterable[str]) -> list[str]:
    """Return a notice if the project requires a Python that is none of the nodes' ``versions``."""
    available = sorted(set(versions))
    with suppress(InvalidSpecifier):  # the notice then shows what the project wrote
        allowed = SpecifierSet(required, prereleases=True)
        if not available or any(version.rstrip("+") in allowed for version in available):
            return []
    return [f"The project requires Python {required}, and runs on {', '.join(available)} here."]


def _version(pin: str) -> str:
    version, _, origin = pin.partition("==")[2].partition(ORIGIN_MARK)
    return f"{version} ({origin.rpartition('@')[2][:SHORT_REVISION]})" if origin else version
