"""A folder on a small file system of its own, which a test can fill.

Mounting one needs Linux, and root or a user namespace:

    unshare --map-current-user --mount --keep-caps make test-long
"""

import errno
import os
import subprocess
import time

import pytest

PROBE_SECONDS = 1
CHUNK = bytes(64 * 1024)


class SmallDisk:
    """A tmpfs at ``folder``. It takes memory only for what is stored. A node needs 200MB free."""

    def __init__(self, folder, megabytes=256):
        self.folder, self._megabytes = folder, megabytes
        self._filler = folder / ".filler"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        options = f"size={self._megabytes}m,mode={self.folder.stat().st_mode & 0o777:o}"
        command = ["mount", "-t", "tmpfs", "-o", options, "crawl-test", self.folder]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode and not os.environ.get("CI"):
            pytest.skip(f"a file system cannot be mounted; {__file__} says what that needs")
        assert done.returncode == 0, done.stderr
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    def fill(self, leave=0):
        """Take all the free space but ``leave`` bytes. Call it again to take what was freed."""
        assert self.folder.is_mount(), "only a file system of the test's own may be filled"
        with self._filler.open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(CHUNK)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(filler.tell() - leave, 0))

    def fill_while_in_use(self):
        """Fill the disk, and then take the space of any probe file that a service had open."""
        self.fill()
        time.sleep(PROBE_SECONDS)
        self.fill()

    def free(self):
        self._filler.unlink(missing_ok=True)
