"""Reads pyproject.toml, in the standard form or Poetry's, with uv.lock or poetry.lock."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from poetry.core.constraints.version import parse_constraint
from poetry.core.factory import Factory

from crawlplatform.errors import InvalidError
from scheduler.packing.dependencies import requirements_txt
from scheduler.packing.dependencies.model import Dependencies, git_url, read_toml, reading

Table = dict[str, Any]


def read(path: Path, lock_folders: list[Path]) -> Dependencies:
    """Read the file, and the first lock file in ``lock_folders``, as a workspace shares one."""
    found, document = Dependencies([path]), read_toml(path)
    with reading(path):
        project, tools = document.get("project", {}), document.get("tool", {})
        uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
        wanted = list(_poetry_requirements(poetry, path.parent))
        if "dependencies" in project:  # Poetry's table then only says where a library comes from
            sources = {each.name: {"url": each.url} for each in wanted} | uv.get("sources", {})
            wanted = [_with_source(Requirement(each), sources) for each in project["dependencies"]]
        for each in wanted:
            found.require(each, path.parent)
        found.optional = list(_optional_requirements(project))
        for name in _dynamic_files(tools):
            other = requirements_txt.read(path.parent / name)
            found.sources += other.sources
            found.requirements += other.requirements
        found.requires_python = project.get("requires-python") or _poetry_python(poetry)
        found.name_indexes(
            each.get("url") for each in uv.get("index", []) + poetry.get("source", [])
        )
    locks = (folder / name for folder in lock_folders for name in ("uv.lock", "poetry.lock"))
    if lock := next(filter(Path.is_file, locks), None):
        _apply_lock(found, lock)
    elif "workspace" in uv or any("workspace" in each for each in uv.get("sources", {}).values()):
        # Only the lock says where the members are, and an index may have a stranger's namesake.
        raise InvalidError(f"{path} is part of a uv workspace that has no uv.lock; run `uv lock`")
    return found


def _with_source(requirement: Requirement, sources: Table) -> Requirement:
    """Give a requirement its URL or path from a table like ``[tool.uv.sources]``."""
    by_name = {canonicalize_name(name): each for name, each in sources.items()}
    source = by_name.get(canonicalize_name(requirement.name), {})
    source = source[0] if isinstance(source, list) else source
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        url = git_url(source["git"], revision, source.get("subdirectory"))
    else:
        url = source.get("url") or source.get("path")
    if url:
        requirement.url, requirement.specifier = url, SpecifierSet()
    return requirement


def _optional_requirements(project: Table) -> Iterator[str]:
    for extra, lines in project.get("optional-dependencies", {}).items():
        for each in map(Requirement, lines):
            condition = f"({each.marker}) and " if each.marker else ""
            each.marker = Marker(f"{condition}extra == {extra!r}")
            yield str(each)


def _poetry_requirements(poetry: Table, folder: Path) -> Iterator[Requirement]:
    for name, entry in poetry.get("dependencies", {}).items():
        for constraint in entry if isinstance(entry, list) else [entry]:
            is_optional = isinstance(constraint, dict) and constraint.get("optional")
            if name.lower() != "python" and not is_optional:
                dependency = Factory.create_dependency(name, constraint, root_dir=folder)
                yield Requirement(dependency.to_pep_508())


def _poetry_python(poetry: Table) -> str:
    allowed = parse_constraint(poetry.get("dependencies", {}).get("python", "*"))
    text = str(allowed)
    if allowed.is_any() or "||" in text:  # the standard has no way to write alternatives
        return ""
    return f"=={text}" if text[0].isdigit() else text


def _dynamic_files(tools: Table) -> list[str]:
    names = tools.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
    return [names] if isinstance(names, str) else list(names)


def _apply_lock(found: Dependencies, path: Path) -> None:
    found.sources.append(path)
    with reading(path):
        packages = read_toml(path).get("package", [])
        entries = Counter(each["name"] for each in packages)
        for package in packages:
            name, source = package["name"], package.get("source", {})
            if url := _locked_git_url(source):
                found.lock_url(name, url)
            elif folder := source.get("editable") or source.get("directory"):
                found.workspace[name] = (path.parent / folder).resolve()
            elif source.get("type") in ("directory", "file"):
                found.workspace[canonicalize_name(name)] = (path.parent / source["url"]).resolve()
            elif "registry" in source or not source or source.get("type") == "legacy":
                found.lock(name, package["version"], _marker(package) if entries[name] > 1 else "")


def _locked_git_url(source: Table) -> str:
    if source.get("type") == "git":
        return git_url(source["url"], source["resolved_reference"], source.get("subdirectory"))
    if "git" not in source:
        return ""
    parts = urlsplit(source["git"])  # uv writes REPOSITORY?branch=main#COMMIT
    [subdirectory] = parse_qs(parts.query).get("subdirectory", [""])
    return git_url(parts._replace(query="", fragment="").geturl(), parts.fragment, subdirectory)


def _marker(package: Table) -> str:
    """Return the condition under which this one of a library's several versions applies."""
    poetry = package.get("markers", "")
    if poetry := poetry.get("main", "") if isinstance(poetry, dict) else poetry:
        return str(poetry)
    return " or ".join(f"({each})" for each in package.get("resolution-markers", []))
