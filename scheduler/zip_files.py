"""Writes and reads whole ZIP files in memory."""

import io
import os
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path

EXECUTABLE = (stat.S_IFREG | 0o755) << 16


def zip_files(files: Mapping[str, Path | bytes]) -> bytes:
    """Zip files, each given as a path or as its content. The same ones give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            if isinstance(source, Path) and os.access(source, os.X_OK):
                entry.external_attr = EXECUTABLE
            data = source.read_bytes() if isinstance(source, Path) else source
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unzip_files(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
