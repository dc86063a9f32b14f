"""Builds the libraries that a project takes from this machine's disk, to ship them in its egg."""

from collections.abc import Callable
from email import message_from_bytes
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scheduler.node.pins import for_this_machine
from scheduler.packing.builds import build_wheel
from scheduler.packing.dependencies.model import Dependencies


def bundle(
    dependencies: Dependencies, root: Path, own: Callable[[], Dependencies]
) -> dict[str, bytes]:
    """Return the local libraries' files, and replace each with its own requirements.

    ``-e .`` means the project itself, whose dependencies ``own`` returns.
    """
    files: dict[str, bytes] = {}
    todo, remote, seen = dependencies.requirements[::-1], [], set()
    while todo:
        requirement = todo.pop()
        if (path := _local_path(requirement, dependencies)) is None:
            remote.append(requirement)
            continue
        key = (path, *sorted(requirement.extras))
        if key in seen or (requirement.marker and not requirement.marker.evaluate()):
            continue
        seen.add(key)
        if path == root:
            package = own()
            lines = [*map(str, package.requirements), *package.optional]
        else:
            files |= (wheel := build_wheel(path))
            lines = _requirements_of(wheel)
        todo += _with_extras(lines, requirement.extras)[::-1]
    dependencies.requirements = remote
    return files


def _local_path(requirement: Requirement, dependencies: Dependencies) -> Path | None:
    if requirement.url and requirement.url.startswith("file:"):
        return Path(url2pathname(urlsplit(requirement.url).path))
    return dependencies.workspace.get(canonicalize_name(requirement.name))


def _requirements_of(wheel: dict[str, bytes]) -> list[str]:
    about = next(data for name, data in wheel.items() if name.endswith(".dist-info/METADATA"))
    return message_from_bytes(about).get_all("Requires-Dist", [])


def _with_extras(lines: list[str], extras: set[str]) -> list[Requirement]:
    optional = [line for line in lines if "extra ==" in line]
    chosen = [each for extra in extras for each in for_this_machine(optional, extra)]
    for each in chosen:
        each.marker = None
    return [Requirement(line) for line in lines if line not in optional] + chosen
