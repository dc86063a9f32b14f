"""Keeps a job's secrets out of its log, whatever prints them.

The process writes to a file that has no name, and the node copies that to the log. A pipe would
do too, but would break the attempt if the node died.
"""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from crawlplatform.masking import Mask
from crawlplatform.protocol import MB

# Of a line that is longer than a read, this much waits for the next. No secret is spelt longer.
HELD_BYTES = MB // 4


class Output:
    """``file`` is for the process."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def flush(self, *, final: bool) -> None:
        """Bring the log up to date."""


class MaskedOutput(Output):
    def __init__(self, file: IO[bytes], raw: IO[bytes], log: IO[bytes], mask: Mask) -> None:
        super().__init__(file)
        self._raw, self._log, self._mask = raw, log, mask
        self._held = b""

    def flush(self, *, final: bool) -> None:
        while chunk := self._raw.read(MB):
            lines, newline, self._held = (self._held + chunk).rpartition(b"\n")
            self._log.write(self._masked(lines + newline))
            if len(self._held) > MB:
                line = self._masked(self._held)
                self._log.write(line[:-HELD_BYTES])
                self._held = line[-HELD_BYTES:]
        if final:
            self._log.write(self._masked(self._held))
            self._held = b""
        self._log.flush()

    def _masked(self, data: bytes) -> bytes:
        return self._mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@contextmanager
def output_to(path: Path, secrets: Collection[str]) -> Iterator[Output]:
    with path.open("wb") as log:
        if not secrets:
            yield Output(log)
            return
        # Not beside the log, whose folder scrapyd serves.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            unmasked = Path(folder) / "output"
            with unmasked.open("wb") as file, unmasked.open("rb") as raw:
                with suppress(OSError):  # Windows keeps the name of an open file
                    unmasked.unlink()
                yield MaskedOutput(file, raw, log, Mask(secrets))
