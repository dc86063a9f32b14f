"""Archive storage in a folder."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawlplatform.archive.errors import ArchiveFullError
from crawlplatform.errors import NotFoundError, UnavailableError


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def __str__(self) -> str:
        return str(self.root)

    def write(self, name: str, data: bytes) -> None:
        path = self.root / name
        temporary = path.with_name(f".{secrets.token_hex(8)}")
        with self._translate_errors():
            # Never create the root, which may be missing because a disk is not mounted.
            if path.parent != self.root and not path.parent.is_dir():
                path.parent.mkdir(exist_ok=True)
                _fsync_folder(self.root)
            try:
                with temporary.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            _fsync_folder(path.parent)

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        with self._translate_errors():
            try:
                with (self.root / name).open("rb") as file:
                    file.seek(start)
                    return file.read(length)
            except FileNotFoundError:
                raise NotFoundError(f"the archive has no file {name}") from None

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        with self._translate_errors():
            self.root.stat()
            for path in (self.root / folder).glob("[!.]*"):
                with suppress(FileNotFoundError):
                    found[path.name] = path.stat().st_size
        return found

    def delete(self, names: list[str]) -> None:
        with self._translate_errors():
            for name in names:
                (self.root / name).unlink(missing_ok=True)

    def clear(self, folder: str) -> None:
        with self._translate_errors():
            self.root.stat()
            with suppress(FileNotFoundError):
                shutil.rmtree(self.root / folder)

    def space(self) -> tuple[int, int]:
        """Return the size of the folder's disk and its free space, in bytes."""
        with self._translate_errors():
            total, _, free = shutil.disk_usage(self.root)
        return total, free

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise ArchiveFullError(self) from error
            cause = error.strerror
            raise UnavailableError(f"the archive {self} cannot be used: {cause}") from error


def _fsync_folder(folder: Path) -> None:
    """A new file name is durable only once its folder is synced. Some systems cannot do that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
