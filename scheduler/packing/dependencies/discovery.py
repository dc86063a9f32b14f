"""Chooses the file that a project's dependencies are read from."""

from collections.abc import Callable, Iterable
from pathlib import Path

import yaml
from packaging.utils import canonicalize_name

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import read_text
from scheduler.node.pins import platform_pins
from scheduler.packing.dependencies import pipfile, pyproject, requirements_txt
from scheduler.packing.dependencies.model import Dependencies, reading

LOCK_FILES = {
    "Pipfile.lock": "Pipfile",
    "poetry.lock": "pyproject.toml",
    "uv.lock": "pyproject.toml",
}
PACKAGE_FILES = ("pyproject.toml", "setup.py")
# requirements.txt is last, since it is so often an old export of one of the others.
FILES = (*PACKAGE_FILES, "scrapinghub.yml", "Pipfile", "requirements.txt")


class Finder:
    def __init__(
        self, folders: list[Path], from_setup_py: Dependencies, is_excluded: Callable[[str], bool]
    ) -> None:
        """``folders`` are those to look in: the project's root, and then any above it."""
        self._folders, self._from_setup_py = folders, from_setup_py
        names = [name for name in FILES if not is_excluded(name)]
        above = (folder / name for folder in folders[1:] for name in names if name != "setup.py")
        self._paths = list(filter(Path.is_file, [*(folders[0] / each for each in names), *above]))

    def first(self) -> Dependencies:
        """Read the first file that lists any library.

        A setup.py that asks only for what the platform has, such as Scrapy, comes last.
        """
        names = {canonicalize_name(each.name) for each in self._from_setup_py.requirements}
        is_stub = bool(names) and names <= platform_pins().keys()
        return self._first_of(sorted(self._paths, key=lambda p: is_stub and p.name == "setup.py"))

    def unread(self, chosen: Dependencies) -> list[Path]:
        """Return the files that exist only to list libraries, and were passed over."""
        lists = (path for path in self._paths if path.name in ("Pipfile", "requirements.txt"))
        return [path for path in lists if path not in chosen.sources and chosen.sources]

    def of_package(self) -> Dependencies:
        """Read what the project requires when it is installed as a package."""
        return self._first_of(self._folders[0] / name for name in PACKAGE_FILES)

    def read(self, path: Path) -> Dependencies:
        """Read a file of any kind, which is told from its name."""
        path = path.with_name(LOCK_FILES.get(path.name, path.name))
        if path.name == "setup.py":
            if path.parent != self._folders[0]:
                raise InvalidError(f"{path} is not read, because it is not beside scrapy.cfg")
            return self._from_setup_py
        if path.suffix == ".toml":
            above = [each for each in self._folders if each in path.parent.parents]
            return pyproject.read(path, [path.parent, *above])
        if path.name == "Pipfile":
            return pipfile.read(path)
        if path.name == "scrapinghub.yml":
            return self._read_scrapinghub(path)
        return requirements_txt.read(path)

    def _first_of(self, paths: Iterable[Path]) -> Dependencies:
        requires_python, optional = "", []
        for found in map(self.read, filter(Path.is_file, paths)):
            found.requires_python = requires_python = requires_python or found.requires_python
            if found.requirements:
                return found
            optional += found.optional
        return Dependencies(requires_python=requires_python, optional=optional)

    def _read_scrapinghub(self, path: Path) -> Dependencies:
        """Read the file that scrapinghub.yml names, for its default project if that has its own."""
        try:
            config = yaml.safe_load(read_text(path)) or {}
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)  # the message might quote an API key
            place = f", line {mark.line + 1}," if mark else ""
            raise InvalidError(f"{path}{place} is not valid YAML") from None
        with reading(path):
            default = (config.get("projects") or {}).get("default") or config.get("project")
            config |= default if isinstance(default, dict) else {}
            name = (config.get("requirements") or {}).get("file") or config.get("requirements_file")
            if not name or name == path.name:
                return Dependencies()
            found = self.read((path.parent / name).resolve())
        found.sources.insert(0, path)
        return found
