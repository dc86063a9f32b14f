"""The folders in which a job's files are looked for, and the names that those files get."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from crawlplatform.protocol import Launch


@dataclass(frozen=True)
class OutputFolders:
    working: Path
    egg: Path
    """Projects often build a path from ``__file__``, and so write here."""
    launch: Launch

    def relative(self, path: Path) -> Path | None:
        """Return an absolute path relative to the folder that contains it, if either does."""
        return next(
            (path.relative_to(root) for root in self._roots if path.is_relative_to(root)), None
        )

    @cached_property
    def _roots(self) -> tuple[Path, ...]:
        return self.working, self.egg, self.egg.resolve()

    def own_name(self, relative: Path) -> str:
        """Name a file that each of a job's workers writes for itself, such as a feed."""
        number = self.launch.attempt_number
        prefix = f"attempt-{number}/" if self.launch.is_resumable and number > 1 else ""
        return prefix + relative.as_posix()


def absolute(path: str | bytes | os.PathLike[str]) -> Path:
    """Make a path absolute and remove any "..", without following links."""
    return Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100
