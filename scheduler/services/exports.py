"""Items as one file: a job's, those of schedules over time, or the schedules' current ones."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from importlib.util import find_spec
from typing import Literal

from crawlplatform.errors import InvalidError
from scheduler.export import json_lines, spreadsheet
from scheduler.export.table import Source
from scheduler.policy.globs import is_glob
from scheduler.policy.item_filters import NO_FILTER, ItemFilter
from scheduler.services import latest
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.results import items, series
from scheduler.store.schedules import globs
from scheduler.store.tables import Job

FileFormat = Literal["jsonl", "csv", "parquet"]


@dataclass(frozen=True)
class ExportFile:
    name: str
    media_type: str
    chunks: Iterator[bytes]
    gaps: list[str] = field(default_factory=list)
    """The schedules whose current items are absent, partial or out of date."""


def has_parquet() -> bool:
    return find_spec("pyarrow") is not None


def export_job(
    db: Database,
    job_id: str,
    file_format: FileFormat,
    *,
    bom: bool,
    recovered: bool = False,
    wanted: ItemFilter = NO_FILTER,
) -> ExportFile:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        parts = series.parts(tx, job) if recovered else [job]

    def read() -> Iterator[list[str]]:
        for part in parts:
            yield from (wanted.select(lines, {}) for lines in items.iter_batches(db, part))

    return _encode(job.id, read, file_format, bom)


def export_schedule(
    db: Database,
    glob: str,
    since: datetime | None,
    until: datetime | None,
    file_format: FileFormat,
    *,
    bom: bool,
    wanted: ItemFilter = NO_FILTER,
) -> ExportFile:
    """Export one schedule, or those of a glob one after another."""
    with db.read() as tx:
        names = globs.matching(tx, glob) if is_glob(glob) else [glob]
        series.require_for_schedule(tx, names[0])

    @cache  # the jobs are chosen once, because their items may be read twice
    def job_numbers(name: str) -> list[int]:
        numbers = []
        for batch in series.iter_good(db, series.for_schedule(name), since, until):
            with db.read() as tx:
                numbers += [part.number for job in batch for part in series.parts(tx, job)]
        return numbers

    def read() -> Iterator[list[str]]:
        for name in names:
            named = {"_schedule": name}
            for job in _unexpired(db, job_numbers(name)):
                own = {"_job": job.id} | {f"_{each}": text for each, text in job.times.items()}
                added = named | own if is_glob(glob) else own
                for lines in items.iter_batches(db, job):
                    yield json_lines.prepend_fields(wanted.select(lines, named | own), **added)
            yield []  # many schedules may have no items, and the server can act between batches

    return _encode(_stem(glob) or "schedules", read, file_format, bom)


def export_latest(
    db: Database,
    glob: str,
    file_format: FileFormat,
    *,
    bom: bool,
    wanted: ItemFilter = NO_FILTER,
    strict: bool = False,
) -> ExportFile:
    sources = latest.find_sources(db, glob, strict=strict)

    def read() -> Iterator[list[str]]:
        for source, job, lines in latest.iter_batches(db, sources):
            added = source.added_fields(job)
            yield json_lines.prepend_fields(wanted.select(lines, added), **added)

    file = _encode(f"{_stem(glob)}-latest".lstrip("-"), read, file_format, bom)
    return replace(file, gaps=[each.schedule for each in sources if each.gap])


def _unexpired(db: Database, numbers: Sequence[int]) -> Iterator[Job]:
    for number in numbers:
        with db.read() as tx:
            job = tx.get(Job, number)
        if job and job.has_all_items:
            yield job


def _stem(glob: str) -> str:
    """The start of a file's name: a schedule's name, or the plain parts of a glob."""
    return "-".join(re.findall(r"\w+", glob, re.ASCII))[:64] if is_glob(glob) else glob


def _encode(stem: str, source: Source, file_format: FileFormat, bom: bool) -> ExportFile:
    name = f"{stem}.{file_format}"
    if file_format == "jsonl":
        return ExportFile(name, json_lines.MEDIA_TYPE, json_lines.join(source()))
    if file_format == "csv":
        return ExportFile(name, spreadsheet.MEDIA_TYPE, spreadsheet.write(source, bom=bom))
    try:
        from scheduler.export import parquet
    except ImportError:
        fix = 'in the scheduler\'s checkout, run pip install ".[parquet]"'
        raise InvalidError(f"format: Parquet needs pyarrow; {fix}") from None
    return ExportFile(name, parquet.MEDIA_TYPE, parquet.write(source))
