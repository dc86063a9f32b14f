"""Whether a node can use the archive that the scheduler does.

Two machines can have different folders at one path, so the scheduler leaves a mark in its own.
"""

import secrets
from contextlib import suppress

from crawlplatform.archive.folder import Folder
from crawlplatform.archive.storage import Storage, open_storage
from crawlplatform.errors import CrawlError, InvalidError, NotFoundError

MARK = ".crawlplatform"


def prepare(storage: Storage) -> str:
    """Return the archive's mark, after making the folder if it is new. A bucket needs none."""
    if not isinstance(storage, Folder):
        return ""
    try:
        storage.root.mkdir(parents=True, exist_ok=True)
        # Of replicas that start together, one makes the file.
        with suppress(FileExistsError), (storage.root / MARK).open("x") as file:
            file.write(secrets.token_hex(8))
    except OSError as error:
        raise InvalidError(f"CRAWL_ARCHIVE_URL: {storage}: {error.strerror}") from None
    return _mark_of(storage)


def problem_with(url: str, mark: str) -> str:
    try:
        storage = open_storage(url)
        if mark and _mark_of(storage) != mark:
            return (
                f"the archive {storage} is a folder that this machine does not share with the "
                "scheduler; mount it at that path, or use S3"
            )
        storage.write(probe := f".probe-{secrets.token_hex(8)}", b"")
        storage.delete([probe])
    except CrawlError as error:
        return str(error)
    return ""


def _mark_of(storage: Storage) -> str:
    with suppress(NotFoundError):
        return storage.read(MARK).decode(errors="replace")
    return ""
