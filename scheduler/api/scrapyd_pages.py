"""scrapyd's HTML pages: the table of jobs, and directory listings.

ScrapydWeb reads them with regular expressions, so the headings, the order of the columns and even
the line breaks must stay as they are.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from html import escape
from itertools import cycle
from typing import NamedTuple
from urllib.parse import quote

from fastapi.responses import HTMLResponse

from scheduler.api.responses import NO_SNIFFING
from scheduler.services import scrapyd_jobs
from scheduler.services.scrapyd_jobs import ListedJob, Phase
from scheduler.store.database import Database

JOB_COLUMNS = ("Project", "Spider", "Job", "PID", "Start", "Runtime", "Finish", "Log", "Items")
FILE_COLUMNS = ("Filename", "Size", "Last modified", "Content type", "Content encoding")


class DirectoryEntry(NamedTuple):
    name: str  # a directory's ends in a slash
    size: str = ""
    modified: datetime | None = None


def jobs_page(db: Database) -> HTMLResponse:
    listed = scrapyd_jobs.list_by_phase(db)
    with db.read() as tx:
        now = tx.now
    rows = (_job_cells(phase, each, now) for phase in listed for each in listed[phase])
    return _page("Jobs", JOB_COLUMNS, (_row("<tr>", cells) for cells in rows))


def directory_page(path: str, entries: Iterable[DirectoryEntry]) -> HTMLResponse:
    stripes = cycle(('<tr class="odd">', '<tr class="even">'))
    rows = (_row(next(stripes), _file_cells(entry)) for entry in entries)
    return _page(f"Directory listing for {path}", FILE_COLUMNS, rows)


def _job_cells(phase: Phase, listed: ListedJob, now: datetime) -> list[str]:
    job = listed.job
    names = [escape(name) for name in (job.project, job.spider, job.id)]
    if phase == "pending":
        return [*names, *[""] * (len(JOB_COLUMNS) - len(names))]
    end = job.finished_at or now
    start = job.started_at or end
    path = f"{job.project}/{job.spider}/{job.id}"
    return [
        *names,
        str(listed.pid or "") if phase == "running" else "",
        f"{start:%Y-%m-%d %H:%M:%S}",
        str(timedelta(seconds=int((end - start).total_seconds()))),
        f"{end:%Y-%m-%d %H:%M:%S}" if job.finished_at else "",
        _link(f"/logs/{path}.log", "Log"),
        _link(f"/items/{path}.jl", "Items"),
    ]


def _file_cells(entry: DirectoryEntry) -> list[str]:
    kind = "[Directory]" if entry.name.endswith("/") else "[text/plain]"
    modified = f"{entry.modified:%Y-%m-%d %H:%M}" if entry.modified else ""
    return [_link(entry.name, entry.name), entry.size, modified, kind, ""]


def _link(path: str, text: str) -> str:
    return f'<a href="{quote(path)}">{escape(text)}</a>'


def _row(opening: str, cells: Sequence[str]) -> str:
    return "\n".join([opening, *(f"    <td>{cell}</td>" for cell in cells), "</tr>"])


def _page(heading: str, columns: Sequence[str], rows: Iterable[str]) -> HTMLResponse:
    header = "".join(f"<th>{column}</th>" for column in columns)
    lines = [
        f"<!DOCTYPE html>\n<title>{escape(heading)}</title>\n<h1>{escape(heading)}</h1>",
        f"<table>\n<thead><tr>{header}</tr></thead>",
        *rows,
        "</table>\n",
    ]
    return HTMLResponse("\n".join(lines), headers=NO_SNIFFING)
