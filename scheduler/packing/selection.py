"""Chooses the files of a project's folder that go into its egg."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from crawlplatform.errors import InvalidError
from scheduler.files import DATABASE_FILE, KEY_FILE
from scheduler.packing.checkout import Checkout
from scheduler.packing.gitignore import IsIgnored, Patterns, ignore_rules

GENERATED = Patterns(
    ["__pycache__/", "*.pyc", "*.egg", "*.egg-info/", "node_modules/", "/build/", "/dist/", ".git"]
)
# These configure a deploy, and often hold a password.
DEPLOY_SETTINGS = Patterns(["/scrapy.cfg", "/scrapinghub.yml", "/crawl.toml"])
# Each of these names marks the folder that it is in as an environment's, a cluster's or a node's.
ENVIRONMENT_MARKERS = (["pyvenv.cfg"], ["conda-meta"], [KEY_FILE, DATABASE_FILE], ["node-id"])


class Omission(StrEnum):
    """Why a file or a folder is left out."""

    EXCLUDED = "it is excluded"
    HIDDEN = "it is hidden"
    IGNORED = "git ignores it"
    NOT_SOURCE = "it is not part of the project's source"


@dataclass
class Selection:
    """Files and folders by their path from the root, with slashes. A folder's ends with one."""

    files: dict[str, Path] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    omitted: dict[str, Omission] = field(default_factory=dict)


def select(checkout: Checkout) -> Selection:
    selector = _Selector(checkout)
    try:
        selector.visit(checkout.root, ignore_rules(checkout.root), None)
    except OSError as error:
        raise InvalidError(
            f"{error.filename} cannot be read: {error.strerror}; leave it out with --exclude"
        ) from None
    return selector.selection


class _Selector:
    def __init__(self, checkout: Checkout) -> None:
        self.selection = Selection()
        self._root, self._has_includes = checkout.root, any(checkout.include)
        self._include, self._exclude = Patterns(checkout.include), Patterns(checkout.exclude)

    def visit(self, folder: Path, is_ignored: IsIgnored, inherited: Omission | None) -> None:
        """Add a folder's entries. In a folder that is left out, only included files are added."""
        for path in sorted(folder.iterdir()):
            is_folder = path.is_dir()
            if not (path.is_file() or (is_folder and not _links_to_parent(path))):
                continue
            name = path.relative_to(self._root).as_posix() + ("/" if is_folder else "")
            why = self._why_omitted(path, name, is_ignored, inherited)
            if why and not inherited:
                self.selection.omitted[name] = why
            if not is_folder:
                self.selection.files |= {} if why else {name: path}
                continue
            if not (inherited or why is Omission.NOT_SOURCE or path.name.startswith(".")):
                self.selection.folders.append(name)  # even if empty: a spider may write there
            if not why or (self._has_includes and why in (Omission.HIDDEN, Omission.IGNORED)):
                is_submodule = (path / ".git").exists()
                self.visit(path, ignore_rules(path) if is_submodule else is_ignored, why)

    def _why_omitted(
        self, path: Path, name: str, is_ignored: IsIgnored, inherited: Omission | None
    ) -> Omission | None:
        if self._exclude.decide(name):
            return Omission.EXCLUDED
        if self._include.decide(name) and path.name != ".git":
            return None
        if _is_not_source(path, name):
            return Omission.NOT_SOURCE
        if path.name.startswith("."):
            return Omission.HIDDEN
        return inherited or (Omission.IGNORED if is_ignored(path) else None)


def _is_not_source(path: Path, name: str) -> bool:
    if name.endswith("/") and (path / "__init__.py").exists():
        return False
    is_environment = name.endswith("/") and any(
        all((path / each).exists() for each in marker) for marker in ENVIRONMENT_MARKERS
    )
    return bool(is_environment or GENERATED.decide(name) or DEPLOY_SETTINGS.decide(name))


def _links_to_parent(folder: Path) -> bool:
    return folder.is_symlink() and folder.resolve() in (each.resolve() for each in folder.parents)
