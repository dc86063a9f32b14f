"""A wall clock that a test can step, for the processes that it starts. It uses libfaketime.

    with Clock() as clock, Cluster(folder, **clock.env) as cluster:
        clock.step(-3600)

As on a real machine, a step leaves the monotonic clock alone. Unlike there, the kernel still stamps
files with the true time. Debian's Redis does not start under libfaketime.
"""

import os
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import psycopg
import pytest

from deploy.install import PROGRAMS


class Clock:
    """A process that is started with ``env`` reads this clock, and so do its children."""

    def __enter__(self):
        library = PROGRAMS["libfaketime"].find()
        if not (library or os.environ.get("CI")):
            pytest.skip("libfaketime is not installed; on Linux, `make test-long` installs it")
        assert library, "libfaketime is not installed"
        # Not in a test's own folder, which a database that runs as another user cannot enter.
        self._folder = Path(tempfile.mkdtemp(prefix="crawl-test-", dir="/tmp"))
        self._folder.chmod(0o755)
        self.reset()
        self.env = {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": str(self._folder / "offset"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # or a thread that waits for the GIL hangs
            "NO_FAKE_STAT": "1",
            "PYTHONPATH": str(Path(__file__).with_name("with_faketime")),
        }
        return self

    def __exit__(self, *_):
        shutil.rmtree(self._folder)
        # libfaketime makes two files for each process, and leaves them if the process is killed.
        for path in Path("/dev/shm").glob("*faketime_s*"):
            if not psutil.pid_exists(int(path.name.rpartition("_")[2])):
                path.unlink(missing_ok=True)

    def drive_postgresql(self, url):
        """Make ``clock_timestamp()`` follow this clock, in a database of a server of its own.

        Under libfaketime, the server's lock timeouts and deadlock checks would not work.
        """
        offset = f"pg_read_file('{self._folder / 'offset'}')::float * interval '1 s'"
        with psycopg.connect(url) as connection:
            connection.execute(
                "CREATE FUNCTION clock_timestamp() RETURNS timestamptz "
                f"AS $$ SELECT pg_catalog.clock_timestamp() + {offset} $$ LANGUAGE sql"
            )
            connection.execute("ALTER ROLE CURRENT_USER SET search_path = public, pg_catalog")

    def now(self):
        return datetime.now(UTC) + timedelta(seconds=self.offset)

    def step(self, seconds):
        """Move the clock forward, or back if ``seconds`` is negative."""
        self._set(self.offset + seconds)

    def reset(self):
        """Step the clock to the true time."""
        self._set(0)

    def _set(self, offset):
        self.offset = offset
        draft = self._folder / "draft"
        draft.write_text(f"{offset:+}\n")
        draft.chmod(0o644)
        draft.replace(self._folder / "offset")
