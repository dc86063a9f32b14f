"""Writes a project's contents as an egg."""

import configparser
import hashlib
import io
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from crawlplatform.errors import InvalidError, TooLargeError
from crawlplatform.protocol import MAX_EGG_BYTES
from scheduler.packing.contents import Contents
from scheduler.policy import eggs
from scheduler.policy.units import show_size
from scheduler.zip_files import zip_files

LARGEST_SHOWN = 5
NOT_UTF8 = re.compile("[\udc80-\udcff]")  # what Python makes of such bytes in a file's name


def pack(contents: Contents) -> bytes:
    """Return the egg. The same contents always give the same bytes."""
    for name in (*contents.files, *contents.selection.folders):
        if NOT_UTF8.search(name):
            raise InvalidError(f"the name {name!a} is not UTF-8; rename it, or use --exclude")
    try:
        sizes = {
            name: source.stat().st_size if isinstance(source, Path) else len(source)
            for name, source in contents.files.items()
        }
        if sum(sizes.values()) > eggs.MAX_UNPACKED_BYTES or len(sizes) > eggs.MAX_FILES:
            raise _too_large(sizes)
        egg = zip_files(contents.files | _metadata(contents))
    except OSError as error:
        raise InvalidError(
            f"{error.filename} cannot be read: {error.strerror}; leave it out with --exclude"
        ) from None
    if len(egg) > MAX_EGG_BYTES:
        raise _too_large(sizes)
    return egg


def _metadata(contents: Contents) -> dict[str, bytes]:
    needs = contents.dependencies
    manifest = eggs.Manifest(
        locked=needs.locked,
        notices=contents.notices[: eggs.MAX_NOTICES],
        requires_python=needs.requires_python,
        data_files={
            name: hashlib.sha256(path.read_bytes()).hexdigest()
            for name, path in contents.selection.files.items()
            if path.suffix != ".py"
        },
        folders=contents.selection.folders,
    )
    return {
        eggs.ENTRY_POINTS: _entry_points(contents).encode(),
        eggs.MANIFEST: manifest.model_dump_json().encode(),
        "EGG-INFO/requires.txt": "\n".join(map(str, needs.requirements)).encode(),
    }


def _entry_points(contents: Contents) -> str:
    """Add the settings module to any entry points that the project's setup.py declares."""
    declared = contents.files.get(eggs.ENTRY_POINTS, b"")
    parser = configparser.ConfigParser(interpolation=None, delimiters=["="])
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    parser.read_string(declared.decode() if isinstance(declared, bytes) else "")
    parser.read_dict({"scrapy": {"settings": contents.settings_module}})
    parser.write(text := io.StringIO())
    return text.getvalue()


def _too_large(sizes: Mapping[str, int]) -> TooLargeError:
    totals: Counter[str] = Counter()
    for name, size in sizes.items():
        totals["/".join(PurePosixPath(name).parts[:2])] += size
    largest = (f"{name} ({show_size(size)})" for name, size in totals.most_common(LARGEST_SHOWN))
    return TooLargeError(
        f"the project has {len(sizes):,} files of {show_size(totals.total())}, and an egg holds "
        f"{eggs.MAX_FILES:,} files of {show_size(eggs.MAX_UNPACKED_BYTES)}, or "
        f"{show_size(MAX_EGG_BYTES)} compressed. The largest are {', '.join(largest)}. "
        "Leave out what the spiders do not need with --exclude"
    )
