"""Reads pipenv's Pipfile and Pipfile.lock."""

import json
from pathlib import Path
from typing import Any

from packaging.markers import Marker, default_environment
from packaging.requirements import Requirement

from crawlplatform.text_files import read_text
from scheduler.packing.dependencies.model import Dependencies, git_url, read_toml, reading


def read(path: Path) -> Dependencies:
    found, pipfile = Dependencies([path]), read_toml(path)
    with reading(path):
        for name, entry in pipfile.get("packages", {}).items():
            details = {"version": entry} if isinstance(entry, str) else entry
            found.require(_requirement(name, details), path.parent)
        found.name_indexes(each.get("url") for each in pipfile.get("source", []))
        python = pipfile.get("requires", {})
        if version := python.get("python_full_version") or python.get("python_version"):
            found.requires_python = f"=={version}.*" if version[0].isdigit() else version
    if (lock := path.with_name("Pipfile.lock")).is_file():
        _apply_lock(found, lock)
    return found


def _apply_lock(found: Dependencies, path: Path) -> None:
    found.sources.append(path)
    with reading(path):
        for name, details in json.loads(read_text(path))["default"].items():
            if "git" in details:
                found.lock_url(name, _url(details))
            elif "version" in details and not _url(details):
                found.lock(name, details["version"].lstrip("="))


def _requirement(name: str, details: dict[str, Any]) -> Requirement:
    url, version = _url(details), details.get("version", "*").strip()
    if url or version in ("*", ""):
        version = ""
    elif version[0].isdigit():
        version = f"=={version}"
    requirement = Requirement(name + version)
    requirement.url, requirement.extras = url or None, set(details.get("extras", []))
    # pipenv also takes a marker's variables as keys, as in sys_platform = "== 'win32'".
    markers = [f"{key} {details[key]}" for key in default_environment() if key in details]
    if markers := [*markers, *filter(None, [details.get("markers")])]:
        requirement.marker = Marker(" and ".join(f"({each})" for each in markers))
    return requirement


def _url(details: dict[str, Any]) -> str:
    if "git" in details:
        return git_url(details["git"], details.get("ref"), details.get("subdirectory"))
    return str(details.get("file") or details.get("path") or "")
