"""Checks an egg and reads its metadata, without running any of its code."""

import configparser
import io
import zipfile
import zlib
from dataclasses import dataclass
from email import message_from_string
from importlib.metadata import PathDistribution
from pathlib import PurePath, PureWindowsPath
from typing import Annotated

from packaging.requirements import Requirement
from pydantic import AfterValidator, BaseModel, Field

from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.protocol import MAX_EGG_BYTES, MB, ShortText

MAX_UNPACKED_BYTES = 512 * MB
MAX_FILES = 50_000
MAX_REQUIREMENTS = 500
MAX_LOCKED = 2000
MAX_NOTICES = 50
ENTRY_POINTS = "EGG-INFO/entry_points.txt"
MANIFEST = "EGG-INFO/crawlplatform.json"


def _inside_the_egg(name: str) -> str:
    if PurePath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise ValueError(f"{name!r} is not a path inside the project")
    return name


RelativePath = Annotated[str, AfterValidator(_inside_the_egg)]


class Manifest(BaseModel):
    """What ``crawlctl deploy`` records in an egg, beyond the standard metadata."""

    locked: list[str] = Field(default=[], max_length=MAX_LOCKED)
    """The versions in the project's lock file, as ``name==version`` with an optional marker."""
    requires_python: ShortText = ""
    notices: list[ShortText] = Field(default=[], max_length=MAX_NOTICES)
    data_files: dict[RelativePath, str] = {}
    """The files to copy to a job's working folder, each with the hash of its content."""
    folders: list[RelativePath] = []
    """The folders to create there."""


@dataclass(frozen=True)
class EggMetadata:
    requirements: list[str]
    """Its ``install_requires``. Each node evaluates their markers itself."""
    optional: list[str]
    """The requirements of its extras, each with an ``extra`` marker."""
    locked: list[str]
    requires_python: str
    notices: list[str]
    python_files: int


def check_egg(egg: bytes) -> None:
    if len(egg) > MAX_EGG_BYTES:
        raise TooLargeError(f"egg: it is over {MAX_EGG_BYTES // MB}MB; leave data files out of it")
    try:
        with zipfile.ZipFile(io.BytesIO(egg)) as archive:
            _check_contents(archive)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError) as error:
        raise InvalidError(
            f"egg: it is not a readable ZIP file ({error}); build it with scrapyd-deploy "
            "--build-egg, and with curl send it as egg=@path"
        ) from None


def read_metadata(egg: bytes) -> EggMetadata:
    with zipfile.ZipFile(io.BytesIO(egg)) as archive:
        about = PathDistribution(zipfile.Path(archive, "EGG-INFO/"))
        try:
            has_manifest = MANIFEST in archive.namelist()
            manifest = Manifest.model_validate_json(
                archive.read(MANIFEST) if has_manifest else "{}"
            )
            parsed = list(map(Requirement, about.requires or []))
            locked = sorted(str(Requirement(each)) for each in manifest.locked)
            python = manifest.requires_python or _requires_python(about)
        except ValueError as error:
            raise InvalidError(
                f"egg: its metadata or requirements cannot be read: {error}"
            ) from None
        python_files = sum(name.endswith(".py") for name in archive.namelist())
    needed = sorted(str(each) for each in parsed if "extra" not in str(each.marker))
    if len(needed) > MAX_REQUIREMENTS:
        raise TooLargeError(f"egg: it has over {MAX_REQUIREMENTS} requirements; list fewer")
    optional = [str(each) for each in parsed if "extra" in str(each.marker)]
    return EggMetadata(needed, optional, locked, python, manifest.notices, python_files)


def settings_module(entry_points: bytes) -> str:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(entry_points.decode("utf-8-sig"))
        return parser.get("scrapy", "settings")
    except (configparser.Error, UnicodeDecodeError):
        raise InvalidError(
            "egg: it names no Scrapy settings; in setup.py, add "
            "entry_points={'scrapy': ['settings = yourproject.settings']}"
        ) from None


def _requires_python(about: PathDistribution) -> str:
    return message_from_string(about.read_text("PKG-INFO") or "").get("Requires-Python", "")


def _check_contents(archive: zipfile.ZipFile) -> None:
    files = archive.infolist()
    if len(files) > MAX_FILES or sum(file.file_size for file in files) > MAX_UNPACKED_BYTES:
        raise TooLargeError(
            f"egg: it unpacks to over {MAX_UNPACKED_BYTES // MB}MB or {MAX_FILES:,} files; "
            "leave data files out of it"
        )
    if damaged := archive.testzip():
        raise InvalidError(f"egg: {damaged!r} in it is damaged; build it again")
    settings_module(archive.read(ENTRY_POINTS) if ENTRY_POINTS in archive.namelist() else b"")
