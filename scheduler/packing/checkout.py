"""A Scrapy project's folder, and what its scrapy.cfg says."""

import configparser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import read_text


@dataclass(frozen=True)
class Checkout:
    root: Path
    project: str | None
    settings_module: str | None
    include: Sequence[str]
    """Patterns, as in .gitignore, of files to ship although they are hidden or ignored."""
    exclude: Sequence[str]

    @classmethod
    def read(
        cls, folder: Path, *, include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> "Checkout":
        """Read the nearest scrapy.cfg, in the folder or above it, as Scrapy's commands do."""
        folder = folder.resolve()
        found = (each for each in (folder, *folder.parents) if (each / "scrapy.cfg").is_file())
        if (root := next(found, None)) is None:
            raise InvalidError(
                f"{folder} has no readable scrapy.cfg; name a Scrapy project or an egg"
            )
        config = configparser.ConfigParser(interpolation=None)
        try:
            config.read_string(read_text(root / "scrapy.cfg"), "scrapy.cfg")
        except configparser.Error as error:
            # The rest of the message quotes the line, which may hold a password.
            cause = str(error).partition("\n")[0]
            raise InvalidError(f"{root / 'scrapy.cfg'} cannot be read: {cause}") from None

        def patterns(key: str) -> list[str]:
            return config.get("deploy", key, fallback="").split("\n")

        return cls(
            root=root,
            project=config.get("deploy", "project", fallback=None),
            settings_module=config.get("settings", "default", fallback=None),
            include=[*patterns("include"), *include],
            exclude=[*patterns("exclude"), *exclude],
        )

    def folders_to_repository_top(self) -> list[Path]:
        """Return the root and, if it lies deeper in a git repository, each folder up to its top."""
        folders = [self.root, *self.root.parents]
        tops = (place for place, each in enumerate(folders) if (each / ".git").exists())
        return folders[: next(tops, 0) + 1]
