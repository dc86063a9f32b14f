"""Backs up the data of `crawlctl up` to a ZIP file with the same file names, and restores it."""

import json
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from crawlplatform import __version__
from crawlplatform.errors import ConflictError, InvalidError
from scheduler.files import DATABASE_FILE, KEY_FILE, make_private_folder
from scheduler.store.database import Database
from scheduler.store.migrations import migrate

FORMAT = 1
MANIFEST = "backup.json"
SMALL_FILES = (KEY_FILE, "tokens.json", "node-*/node-id")


def back_up(folder: Path, file: Path, *, with_archive: bool) -> None:
    """Write a backup atomically, readable only by its owner. The cluster may be running."""
    if file.exists() and not _is_backup(file):
        raise ConflictError(f"{file} exists and is not a backup; name another file")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as name:
            snapshot, draft = Path(name, DATABASE_FILE), Path(name, "backup.zip")
            _snapshot(folder / DATABASE_FILE, snapshot)
            with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as out:
                made = {"version": __version__, "made_at": datetime.now(UTC).isoformat()}
                out.writestr(MANIFEST, json.dumps({"format": FORMAT, **made}))
                out.write(snapshot, DATABASE_FILE)
                for path in (path for pattern in SMALL_FILES for path in folder.glob(pattern)):
                    out.write(path, path.relative_to(folder))
                # The archive comes after the database: pages are stored before their items, so
                # every item in the snapshot then has its page.
                for pages in sorted(folder.glob("archive/[!.]*")) if with_archive else ():
                    _add_pages(out, pages, folder)
            draft.chmod(0o600)
            draft.replace(file)
    except (OSError, sqlite3.Error) as error:
        raise InvalidError(f"{file} cannot be made: {error}") from None


def restore(file: Path, folder: Path) -> str:
    """Unpack a backup into an empty folder, and return the time at which it was made."""
    if folder.is_dir() and any(folder.iterdir()):
        raise ConflictError(f"{folder} is not empty; move it away, or name a new --dir")
    parent = make_private_folder(folder).parent
    try:
        with ZipFile(file) as backup, tempfile.TemporaryDirectory(dir=parent) as scratch:
            manifest = json.loads(backup.read(MANIFEST))
            if manifest["format"] > FORMAT:
                raise ConflictError(f"{file} is from version {manifest['version']}; upgrade first")
            backup.getinfo(DATABASE_FILE)
            backup.extractall(scratch, set(backup.namelist()) - {MANIFEST})
            with closing(Database(f"sqlite:///{scratch}/{DATABASE_FILE}")) as db:
                migrate(db)
            # The database is moved last, so that a half-done restore never looks complete.
            for path in sorted(
                Path(scratch).iterdir(), key=lambda each: each.name == DATABASE_FILE
            ):
                path.chmod(0o700 if path.is_dir() else 0o600)
                shutil.move(path, folder)
            return str(manifest["made_at"])
    except (BadZipFile, KeyError, ValueError, EOFError, zlib.error):
        raise InvalidError(f"{file} is not a complete backup from `crawlctl backup`") from None
    except OSError as error:
        raise InvalidError(f"{file} cannot be restored: {error}") from None


def _is_backup(file: Path) -> bool:
    with suppress(OSError, BadZipFile), ZipFile(file) as contents:
        return MANIFEST in contents.namelist()
    return False


def _snapshot(database: Path, copy: Path) -> None:
    """Copy a consistent snapshot of the database, without blocking writers."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM INTO ?", [str(copy)])


def _add_pages(out: ZipFile, pages: Path, root: Path) -> None:
    """Add a job's archive. A running job merges small files, so list again if one vanishes."""
    added: set[Path] = set()
    while True:
        with suppress(FileNotFoundError):
            for path in sorted(set(pages.glob("[!.]*")) - added):
                added.add(path)
                out.write(path, path.relative_to(root), ZIP_STORED)
            return
