"""The interface to the archive's storage, which is a folder or an S3 bucket."""

from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from crawlplatform.archive.folder import Folder
from crawlplatform.errors import InvalidError


class Storage(Protocol):
    """Every call blocks, and raises UnavailableError if trying again may help."""

    def write(self, name: str, data: bytes) -> None:
        """Write the file atomically. On return it is safe from a power cut."""

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes: ...

    def sizes(self, folder: str) -> dict[str, int]:
        """Return the size of each file in a folder, by its name within the folder."""

    def delete(self, names: list[str]) -> None: ...

    def clear(self, folder: str) -> None: ...

    def __str__(self) -> str:
        """The storage's location, without credentials."""


def open_storage(url: str) -> Storage:
    parts = urlsplit(check_url(url))
    if parts.scheme != "s3":
        return Folder(Path(url2pathname(parts.path) if parts.scheme == "file" else url))
    try:
        from crawlplatform.archive.bucket import Bucket
    except ImportError:
        raise InvalidError('S3 needs botocore; in the checkout, run pip install ".[s3]"') from None
    return Bucket(url)


def check_url(url: str) -> str:
    if not (url.startswith(("s3://", "file:///")) or Path(url).is_absolute()):
        raise InvalidError(
            "CRAWL_ARCHIVE_URL must be a folder's full path, such as /srv/archive, "
            "or look like s3://bucket/prefix"
        )
    return url
