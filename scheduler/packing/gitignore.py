"""Tells which files git ignores, without needing git itself."""

import os
from collections.abc import Sequence
from pathlib import Path

from dulwich.ignore import IgnoreFilter, IgnoreFilterManager
from dulwich.repo import Repo

from crawlplatform.errors import InvalidError, describe


class GitIgnore:
    """The ignore rules below one folder. As in git, they do not apply to a tracked file."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._rules = IgnoreFilterManager(str(top), [], ignorecase=False)
        self._tracked: set[Path] = set()
        if (top / ".git").exists():
            try:
                with Repo(top) as repository:
                    self._rules = IgnoreFilterManager.from_repo(repository)
                    files = [Path(os.fsdecode(name)) for name in repository.open_index()]
            except Exception as error:  # dulwich's errors have no common base
                raise InvalidError(
                    f"the git repository {top} cannot be read ({describe(error)}); "
                    "deploy a copy of it, such as `git archive` makes"
                ) from None
            self._tracked = {each for file in files for each in (file, *file.parents)}

    def ignores(self, path: Path) -> bool:
        relative = path.relative_to(self._top)
        return relative not in self._tracked and bool(self._rules.is_ignored(relative.as_posix()))


class Patterns:
    """Patterns in the syntax of .gitignore."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._filter = IgnoreFilter(os.fsencode(each.strip()) for each in patterns if each.strip())

    def match(self, name: str) -> bool:
        """Whether a relative path matches. A folder's name ends with a slash."""
        return bool(self._filter.is_ignored(os.fsencode(name)))
