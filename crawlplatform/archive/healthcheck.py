"""Checks that the archive has room, and that a node can use the same one as the scheduler.

Two machines can have different folders at one path, so the scheduler writes a random marker into
its folder, and each node compares it.
"""

import secrets
from contextlib import suppress

from crawlplatform.archive.errors import ArchiveFullError
from crawlplatform.archive.folder import Folder
from crawlplatform.archive.storage import Storage, open_storage
from crawlplatform.errors import CrawlError, InvalidError, NotFoundError
from crawlplatform.protocol import MB

MARKER_FILE = ".crawlplatform"
PROBE_BYTES = 64 * 1024  # a file system stores a tiny file in its inode, even when it is full
# A disk is full if it has no room for an attempt's largest write. A small disk needs only a share.
MIN_FREE_BYTES = 32 * MB
MIN_FREE_SHARE = 0.05


def prepare(storage: Storage) -> str:
    """Create the folder if it is new, and return its marker. A bucket needs no marker."""
    if not isinstance(storage, Folder):
        return ""
    try:
        storage.root.mkdir(parents=True, exist_ok=True)
        # If several replicas start together, only one creates the file.
        with suppress(FileExistsError), (storage.root / MARKER_FILE).open("x") as file:
            file.write(secrets.token_hex(8))
    except OSError as error:
        raise InvalidError(f"CRAWL_ARCHIVE_URL: {storage}: {error.strerror}") from None
    return _read_marker(storage)


def check_archive(url: str, marker: str) -> str:
    try:
        storage = open_storage(url)
        if marker and _read_marker(storage) != marker:
            return (
                f"the archive {storage} is a folder that this machine does not share with the "
                "scheduler; mount it at that path, or use S3"
            )
        if isinstance(storage, Folder):
            require_room(storage)
        probe(storage)
    except CrawlError as error:
        return str(error)
    return ""


def require_room(folder: Folder) -> None:
    total, free = folder.space()
    if free < min(MIN_FREE_BYTES, total * MIN_FREE_SHARE):
        raise ArchiveFullError(folder)


def probe(storage: Storage) -> None:
    """Use each permission that recording, replay and retention need."""
    folder = f".probe-{secrets.token_hex(8)}"
    name = f"{folder}/file"
    try:
        storage.write(name, secrets.token_bytes(PROBE_BYTES))
        storage.read(name)
        storage.clear(folder)  # which lists and deletes
    except CrawlError:
        with suppress(CrawlError):
            storage.delete([name])
            storage.clear(folder)
        raise


def _read_marker(storage: Storage) -> str:
    with suppress(NotFoundError):
        return storage.read(MARKER_FILE).decode(errors="replace")
    return ""
