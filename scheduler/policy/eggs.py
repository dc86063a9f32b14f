"""Checks an egg without running any of its code."""

import configparser
import io
import zipfile
import zlib
from importlib.metadata import PathDistribution

from packaging.requirements import InvalidRequirement, Requirement

from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.protocol import MAX_EGG_BYTES, MB

MAX_UNPACKED_BYTES = 512 * MB
MAX_FILES = 50_000
MAX_REQUIREMENTS = 500
ENTRY_POINTS = "EGG-INFO/entry_points.txt"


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


def requirements_of(egg: bytes) -> list[str]:
    """Return the egg's ``install_requires``. Each node evaluates their markers itself."""
    with zipfile.ZipFile(io.BytesIO(egg)) as archive:
        try:
            lines = PathDistribution(zipfile.Path(archive, "EGG-INFO/")).requires or []
            parsed = list(map(Requirement, lines))
        except (InvalidRequirement, UnicodeDecodeError) as error:
            raise InvalidError(f"egg: one of its requirements cannot be read: {error}") from None
    needed = [str(each) for each in parsed if "extra" not in str(each.marker)]
    if len(needed) > MAX_REQUIREMENTS:
        raise TooLargeError(f"egg: it has over {MAX_REQUIREMENTS} requirements; list fewer")
    return needed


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
