"""Commands that move a whole installation: backup, restore and db copy."""

import json
import os
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from crawlplatform.cluster_file import DEFAULT_FOLDER, FILE_NAME, nearest_folder
from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.cli.connection import AsJson, Folder
from scheduler.cli.output import local_time, show
from scheduler.files import DATABASE_FILE, KEY_FILE
from scheduler.policy.units import show_size

db_app = typer.Typer(help="Move to another database.", no_args_is_help=True)


def backup(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, show_default="crawl-backup-TIME.zip")
    ] = None,
    archive: Annotated[bool, typer.Option(help="Include the archived pages.")] = True,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Back up the data of `crawlctl up` to one file, even while it runs."""
    from scheduler.local.backups import back_up

    folder = _installation(folder)
    running = json.loads((folder / FILE_NAME).read_bytes()) if (folder / FILE_NAME).exists() else {}
    if not running.get("embedded", not os.environ.get("CRAWL_DATABASE_URL")):
        raise InvalidError(
            "this cluster's data is at CRAWL_DATABASE_URL; back that up with its own tools, "
            f"such as pg_dump, and keep {folder / KEY_FILE}"
        )
    file = file or Path(f"crawl-backup-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip")
    back_up(folder, file, with_archive=archive)
    size = file.stat().st_size
    text = (
        f"Saved {show_size(size)} in {file}. Keep it safe: it has tokens and the secrets' key.\n"
        "If that key is in CRAWL_SECRET_KEY instead, keep a copy yourself."
    )
    show({"file": str(file), "size": size}, text, as_json=as_json)


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    folder: Annotated[
        Path, typer.Option("--dir", envvar="CRAWL_DIR", help="A new or empty folder.")
    ] = DEFAULT_FOLDER,
    as_json: AsJson = False,
) -> None:
    """Unpack a backup, for `crawlctl up` to start from."""
    from scheduler.local import backups

    made_at = backups.restore(file, folder)
    text = f"{folder} has the installation as of {local_time(made_at)}. `crawlctl up` starts it."
    show({"dir": str(folder), "made_at": made_at}, text, as_json=as_json)


@db_app.command()
def copy(
    target: Annotated[
        str,
        typer.Argument(
            envvar="CRAWL_DATABASE_URL",
            help="The URL of an empty database. If it has a password, use the variable.",
        ),
    ],
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Copy a stopped installation's SQLite database to PostgreSQL or MySQL."""
    from scheduler.store import copying
    from scheduler.store.database import Database
    from scheduler.store.migrations import migrate

    folder = _installation(folder)
    if target.startswith("sqlite"):
        raise InvalidError("the target must be PostgreSQL or MySQL; for SQLite, use backup")
    with (
        closing(Database(f"sqlite:///{folder / DATABASE_FILE}")) as old,
        closing(Database(target)) as new,
    ):
        for db in (old, new):
            migrate(db)
        counts = copying.copy(old, new)
    text = (
        f"Copied {sum(counts.values()):,} rows, with {counts['schedules']:,} schedules "
        f"and {counts['jobs']:,} jobs with their items.\n"
        f"From now on, start `crawlctl up` with CRAWL_DATABASE_URL set, and still in {folder}."
    )
    show({"rows": counts}, text, as_json=as_json)


def _installation(folder: Path | None) -> Path:
    folder = folder or nearest_folder(DATABASE_FILE)
    if not (folder / DATABASE_FILE).is_file():
        raise NotFoundError(f"{folder} has no {DATABASE_FILE}; name the right folder with --dir")
    return folder.resolve()
