"""Tells which files git ignores, in a repository or in a plain copy of one."""

import io
import os
import subprocess
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from dulwich.ignore import Pattern, read_ignore_patterns

from crawlplatform.text_files import decode

IsIgnored = Callable[[Path], bool]

# safe.directory lets git read a checkout that another account owns, as in a container.
LIST_IGNORED = (
    "git -c safe.directory=* ls-files -z --others --ignored --exclude-standard --directory"
)


class Patterns:
    """Lines in the syntax of .gitignore. They match relative paths. A folder's ends with "/"."""

    def __init__(self, lines: Iterable[str]) -> None:
        text = io.BytesIO(os.fsencode("\n".join(lines)))
        self._last_first = [Pattern(each) for each in read_ignore_patterns(text)][::-1]

    def decide(self, name: str) -> bool | None:
        """Apply the last line that names this very entry. Return None if there is no such line."""
        entry, is_folder = os.fsencode(name.rstrip("/")), name.endswith("/")
        return next((p.is_exclude for p in self._last_first if p.matches(entry, is_folder)), None)

    def match(self, name: str) -> bool:
        """Whether the lines select the entry, or a folder that it is in."""
        folders = (name[: end + 1] for end, char in enumerate(name) if char == "/")
        return any(map(self.decide, (*folders, name)))


def ignore_rules(folder: Path) -> IsIgnored:
    """Ask git, which also knows the tracked files. Where it cannot tell, read .gitignore files."""
    try:
        listed = subprocess.run(LIST_IGNORED.split(), cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return _gitignore_files(folder)
    ignored = {folder / os.fsdecode(name) for name in listed.stdout.split(b"\0") if name}
    # A folder that is ignored as a whole only happens to lie inside some other repository.
    return _gitignore_files(folder) if folder in ignored else ignored.__contains__


def _gitignore_files(top: Path) -> IsIgnored:
    @cache
    def rules_in(folder: Path) -> Patterns:
        file = folder / ".gitignore"
        text = decode(file.read_bytes(), "replace") if file.is_file() else ""
        return Patterns(text.splitlines())

    def is_ignored(path: Path) -> bool:
        for folder in path.parents[: len(path.relative_to(top).parts)]:  # the nearest decides
            name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
            if (ignored := rules_in(folder).decide(name)) is not None:
                return ignored
        return False

    return is_ignored
