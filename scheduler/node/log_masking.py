"""Keeps a job's secrets out of its log, whatever prints them.

The process writes to an unlinked temporary file, which the node masks and copies to the log. A pipe
would also work, but would break the attempt if the node died.
"""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from crawlplatform.masking import Mask
from crawlplatform.protocol import MB

# When a very long line is written in pieces, this much is held back so that no secret is split.
OVERLAP_BYTES = MB // 4
MIN_FREE_BYTES = 64 * 1024


class ProcessOutput:
    """Holds the ``file`` that a process writes to. For a job without secrets, that is the log."""

    def __init__(self, file: IO[bytes], folders: Collection[Path]) -> None:
        self.file, self._folders = file, folders

    def flush(self, *, final: bool) -> None:
        """Copy any new output to the log."""

    def is_disk_full(self) -> bool:
        """Whether output is being lost. The process's own failed writes cannot be seen."""
        with suppress(OSError):
            return any(shutil.disk_usage(each).free < MIN_FREE_BYTES for each in self._folders)
        return False


class MaskedOutput(ProcessOutput):
    def __init__(
        self, file: IO[bytes], folders: Collection[Path], raw: IO[bytes], log: IO[bytes], mask: Mask
    ) -> None:
        super().__init__(file, folders)
        self._raw, self._log, self._mask = raw, log, mask
        self._partial_line = b""

    def flush(self, *, final: bool) -> None:
        while chunk := self._raw.read(MB):
            lines, newline, self._partial_line = (self._partial_line + chunk).rpartition(b"\n")
            self._log.write(self._masked(lines + newline))
            if len(self._partial_line) > MB:
                line = self._masked(self._partial_line)
                self._log.write(line[:-OVERLAP_BYTES])
                self._partial_line = line[-OVERLAP_BYTES:]
        if final:
            self._log.write(self._masked(self._partial_line))
            self._partial_line = b""

    def _masked(self, data: bytes) -> bytes:
        return self._mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@contextmanager
def output_to(path: Path, secrets: Collection[str]) -> Iterator[ProcessOutput]:
    # Unbuffered, or closing the log on a full disk would raise after the attempt has run.
    with path.open("wb", buffering=0) as log:
        if not secrets:
            yield ProcessOutput(log, [path.parent])
            return
        # The unmasked output must stay out of the logs folder, which scrapyd serves.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            unmasked = Path(folder) / "output"
            with unmasked.open("wb") as file, unmasked.open("rb") as raw:
                with suppress(OSError):  # Windows cannot unlink an open file
                    unmasked.unlink()
                yield MaskedOutput(file, [path.parent, Path(folder)], raw, log, Mask(secrets))
