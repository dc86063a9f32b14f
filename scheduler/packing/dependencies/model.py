"""A project's dependencies, in one form for all of the files that they can be read from."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from crawlplatform.errors import InvalidError, describe
from crawlplatform.masking import mask_url
from crawlplatform.text_files import read_text
from scheduler.policy.pins import at_revision, write_pin

PUBLIC_INDEXES = ("pypi.org", "pypi.python.org")


@dataclass
class Dependencies:
    sources: list[Path] = field(default_factory=list)
    """The files that were read."""
    requirements: list[Requirement] = field(default_factory=list)
    """One that comes from this machine's disk has a ``file:`` URL."""
    optional: list[str] = field(default_factory=list)
    """The requirements of the project's extras, each with an ``extra`` marker."""
    workspace: dict[str, Path] = field(default_factory=dict)
    """The folders of libraries that are required by name, but must not come from an index."""
    locked: list[str] = field(default_factory=list)
    """Versions for the libraries that turn out to be needed. So dev groups add nothing."""
    requires_python: str = ""
    indexes: list[str] = field(default_factory=list)
    """The hosts of the package indexes that the files name, other than the public one."""

    def require(self, requirement: Requirement, folder: Path) -> None:
        """Add a requirement. If it is a relative path, it starts from ``folder``."""
        url = urlsplit(requirement.url or "")
        if requirement.url and url.scheme in ("", "file"):
            path = (folder / url2pathname(url.path)).resolve()
            # `pip freeze` in a conda environment names the folders that conda's builds ran in.
            is_from_conda = url.scheme == "file" and "work" in path.parts[-3:] and not path.exists()
            requirement.url = None if is_from_conda else path.as_uri()
        self.requirements.append(requirement)

    def lock(self, name: str, version: str, marker: str = "") -> None:
        self.locked.append(str(Requirement(write_pin(name, version) + (marker and f"; {marker}"))))

    def lock_url(self, name: str, url: str) -> None:
        """Take a required library from this URL, whatever its requirement said."""
        for each in self.requirements:
            if canonicalize_name(each.name) == canonicalize_name(name):
                each.url, each.specifier = url, SpecifierSet()

    def name_indexes(self, urls: Iterable[str]) -> None:
        """Keep only each host, since a token may be anywhere else in an index's URL."""
        hosts = (re.split(r"[/?#]", url.split("://")[-1].split("@")[-1])[0] for url in urls if url)
        self.indexes += (host for host in hosts if host not in (*PUBLIC_INDEXES, "", ".", ".."))


def git_url(repository: str, revision: str | None, subdirectory: str | None) -> str:
    """Write a git repository's address as pip expects it."""
    url = repository.removeprefix("git+")
    if "://" not in url:  # git's short form, user@host:path
        url = "ssh://" + url.replace(":", "/", 1)
    url = at_revision(url, revision) if revision else url
    return f"git+{url}" + (f"#subdirectory={subdirectory}" if subdirectory else "")


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path):
        return tomllib.loads(read_text(path))


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Report a syntax error, or a value of the wrong shape, as a fault of the file."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = str(error) if isinstance(error, ValueError) else describe(error)
        raise InvalidError(f"{place} cannot be read: {mask_url(cause)}") from None
