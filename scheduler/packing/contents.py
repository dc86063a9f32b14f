"""Works out everything that goes into a project's egg."""

import sys
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from crawlplatform.errors import InvalidError
from scheduler.node.pins import PLATFORM, platform_pins
from scheduler.packing import builds
from scheduler.packing.checkout import Checkout
from scheduler.packing.dependencies import discovery, local_libraries
from scheduler.packing.dependencies.model import Dependencies
from scheduler.packing.gitignore import Patterns
from scheduler.packing.selection import Selection, select
from scheduler.policy import eggs
from scheduler.zip_files import unzip_files


@dataclass(frozen=True)
class Contents:
    checkout: Checkout
    selection: Selection
    settings_module: str
    dependencies: Dependencies
    unread: list[Path]
    """Other files that may list libraries."""
    files: dict[str, Path | bytes]
    """By its name in the egg, a file to read or its content."""

    @property
    def notices(self) -> list[str]:
        return [
            f"The project names the package index at {host}, but nodes use their own pip "
            "configuration. Set PIP_EXTRA_INDEX_URL on the nodes if they need that index."
            for host in dict.fromkeys(self.dependencies.indexes)
        ]


def gather(checkout: Checkout, settings: str | None, requirements: Path | None) -> Contents:
    """``settings`` and ``requirements``, if given, replace the project's own choice."""
    selection, is_excluded, root = (
        select(checkout),
        Patterns(checkout.exclude).match,
        checkout.root,
    )
    has_setup_py = (root / "setup.py").is_file() and not is_excluded("setup.py")
    built, declared = _run_setup_py(root) if has_setup_py else ({}, Dependencies())
    if not (settings := settings or _declared_settings(built) or checkout.settings_module):
        raise InvalidError(
            "scrapy.cfg names no settings module; add `default = yourproject.settings` under "
            "[settings], or use --settings"
        )
    finder = discovery.Finder(checkout.folders_to_repository_top(), declared, is_excluded)
    dependencies = finder.read(requirements.resolve()) if requirements else finder.first()
    own = selection.files | _from_src_folder(selection, settings)
    files: dict[str, Path | bytes] = {
        **local_libraries.bundle(dependencies, root, finder.of_package),
        **{name: data for name, data in built.items() if not is_excluded(name)},
        **_without_hiding_scripts(own, dependencies),
    }
    return Contents(checkout, selection, settings, dependencies, finder.unread(dependencies), files)


def _run_setup_py(root: Path) -> tuple[dict[str, bytes], Dependencies]:
    """Return the files and the dependencies that the project's setup.py declares."""
    egg = builds.build_egg(root)
    about = eggs.read_metadata(egg)
    declared = Dependencies([root / "setup.py"], requires_python=about.requires_python)
    declared.optional = about.optional
    for each in about.requirements:
        declared.require(Requirement(each), root)
    files = {name: data for name, data in unzip_files(egg).items() if not name.endswith(".pyc")}
    return files, declared


def _declared_settings(built: dict[str, bytes]) -> str | None:
    try:
        return eggs.settings_module(built.get(eggs.ENTRY_POINTS, b""))
    except InvalidError:
        return None


def _from_src_folder(selection: Selection, settings: str) -> dict[str, Path]:
    """Return the files under src/ by their names below it, if the project's code is there."""
    if f"src/{settings.partition('.')[0]}/" not in selection.folders:
        return {}
    return {
        name.removeprefix("src/"): path
        for name, path in selection.files.items()
        if name.startswith("src/")
    }


def _without_hiding_scripts(files: dict[str, Path], dependencies: Dependencies) -> dict[str, Path]:
    """Leave out top-level scripts, such as queue.py, that have the name of a library's module.

    Under ``scrapy crawl`` the library wins, but an egg is first on ``sys.path``.
    """
    if not any(name.endswith(".py") and "/" not in name for name in files):
        return files
    platform = platform_pins()
    modules = {
        *sys.stdlib_module_names,
        *(each.name.lower().replace("-", "_") for each in dependencies.requirements),
        *(
            module
            for module, owners in packages_distributions().items()
            if any(canonicalize_name(each) in platform.keys() - {PLATFORM} for each in owners)
        ),
    }
    hiding = {f"{module}.py" for module in modules}
    return {name: path for name, path in files.items() if name not in hiding}
