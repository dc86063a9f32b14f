"""Reads pip's requirements files."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement

from crawlplatform.text_files import COMMENT, read_text
from scheduler.packing.dependencies.model import Dependencies, reading

OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
TRAILING_OPTIONS = re.compile(r"\s--(hash|config-settings|global-option|install-option)[=\s].*")
URL = re.compile(r"[a-z][a-z0-9+]+:")
PATH = re.compile(r"\.|[^@;]*[/\\]|[^@;]*\.(whl|zip|tar\.gz)(\[|$)")
PATH_EXTRAS = re.compile(r"\[([\w,.-]+)\]$")
INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")


def read(path: Path) -> Dependencies:
    found = Dependencies()
    _read_into(found, path, set(), is_constraints=False)
    return found


def _read_into(
    found: Dependencies, path: Path, seen: set[tuple[Path, bool]], *, is_constraints: bool
) -> None:
    if (path, is_constraints) in seen:
        return
    seen.add((path, is_constraints))
    found.sources += [] if path in found.sources else [path]
    for number, line in _lines(read_text(path)):
        with reading(f"{path}, line {number},"):
            option, value = match.groups() if (match := OPTION.fullmatch(line)) else ("", line)
            if option in ("-r", "--requirement", "-c", "--constraint"):
                if "://" in value:
                    raise ValueError(f"{option} names a URL; save that file in the project")
                other = (path.parent / value.strip("'\"")).resolve()
                _read_into(found, other, seen, is_constraints=option in ("-c", "--constraint"))
            elif option in INDEX_OPTIONS:
                found.name_indexes([value])
            elif option not in ("", "-e", "--editable"):
                continue  # it only tunes pip, as --pre and --no-binary do
            elif is_constraints:
                found.locked.append(str(Requirement(value)))
            else:
                found.require(parse_requirement(value), found.sources[0].parent)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each entry with the number of its last line, without comments and hashes."""
    entry = ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        entry += COMMENT.sub("", line).rstrip()
        if entry.endswith("\\"):
            entry = entry.removesuffix("\\")
        elif entry:
            yield number, TRAILING_OPTIONS.sub("", entry).strip()
            entry = ""


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement. Unlike the standard, pip also takes a bare URL or path."""
    if not (URL.match(text) or PATH.match(text)):
        return Requirement(text)
    location, _, marker = (part.strip() for part in text.partition(";"))
    parts = urlsplit(location)
    file = PurePosixPath(parts.path.partition("@")[0]).name
    guessed = re.sub(r"[^A-Za-z0-9]+", "-", re.split(r"\.|-\d", file)[0]).strip("-")
    [named] = parse_qs(parts.fragment).get("egg", [guessed or "unnamed"])
    requirement = Requirement(named.partition("==")[0])
    if not URL.match(text) and (extras := PATH_EXTRAS.search(location)):
        location, requirement.extras = location[: extras.start()], set(extras[1].split(","))
    requirement.url = location
    requirement.marker = Marker(marker) if marker else None
    return requirement
