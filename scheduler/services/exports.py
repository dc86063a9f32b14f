"""A job's or a schedule's items as one file."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Literal

from crawlplatform.errors import InvalidError
from scheduler.export import json_lines, spreadsheet
from scheduler.export.table import Source
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.results import items, series

FileFormat = Literal["jsonl", "csv", "parquet"]


@dataclass(frozen=True)
class ExportFile:
    name: str
    media_type: str
    chunks: Iterator[bytes]


def has_parquet() -> bool:
    return find_spec("pyarrow") is not None


def export_job(
    db: Database, job_id: str, file_format: FileFormat, *, bom: bool, recovered: bool = False
) -> ExportFile:
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        parts = series.parts(tx, job) if recovered else [job]

    def read() -> Iterator[list[str]]:
        return chain.from_iterable(items.iter_batches(db, part) for part in parts)

    return _encode(job.id, read, file_format, bom)


def export_schedule(
    db: Database,
    name: str,
    since: datetime | None,
    until: datetime | None,
    file_format: FileFormat,
    *,
    bom: bool,
) -> ExportFile:
    with db.read() as tx:
        good = series.iter_good(db, series.require_for_schedule(tx, name), since, until)
    # The jobs are chosen once, because their items may be read twice.
    job_ids = []
    for batch in good:
        with db.read() as tx:
            job_ids += [part.id for job in batch for part in series.parts(tx, job)]
    return _encode(name, partial(_items_with_their_job, db, job_ids), file_format, bom)


def _items_with_their_job(db: Database, job_ids: list[str]) -> Iterator[list[str]]:
    for job_id in job_ids:
        with db.read() as tx:
            job = jobs.get(tx, job_id)
        times = {f"_{name}": text for name, text in job.times.items()}
        for lines in items.iter_batches(db, job):
            yield json_lines.prepend_fields(lines, _job=job.id, **times)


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
