"""Writes Parquet one row group at a time. It needs the package's `parquet` extra."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from crawlplatform.protocol import MB
from scheduler.export.table import ColumnType, ItemRows, Source, as_text

MEDIA_TYPE = "application/vnd.apache.parquet"
GROUP_BYTES = 16 * MB
TYPES = {
    ColumnType.BOOLEAN: pa.bool_(),
    ColumnType.INTEGER: pa.int64(),
    ColumnType.BIG_INTEGER: pa.int64(),
    ColumnType.FLOAT: pa.float64(),
}


def write(source: Source) -> Iterator[bytes]:
    table, sink = ItemRows(source), io.BytesIO()
    yield from table.find_columns()
    types = ((as_text(name), TYPES.get(kind, pa.string())) for name, kind in table.columns.items())
    schema = pa.schema(list(types))
    with ParquetWriter(sink, schema, compression="zstd") as writer:
        for group in _groups(table, schema):
            if group:
                writer.write_table(pa.Table.from_batches(group))
            yield _drain(sink)
    yield _drain(sink)


def _groups(table: ItemRows, schema: Any) -> Iterator[list[Any]]:
    """Yield after every batch: a full row group, or else an empty one, so that no step is long."""
    group, size = [], 0
    for rows in filter(None, table.batches()):
        columns = map(_array, zip(*rows, strict=True), schema.types)
        group.append(pa.record_batch(list(columns), schema=schema))
        if (size := size + group[-1].nbytes) > GROUP_BYTES:
            yield group
            group, size = [], 0
        else:
            yield []
    yield group


def _array(values: tuple[Any, ...], kind: Any) -> Any:
    if kind == pa.string():
        return pa.array([None if value is None else as_text(value) for value in values], kind)
    return pa.array(values, kind)


def _drain(sink: io.BytesIO) -> bytes:
    """Empty the buffer. The writer counts its own offsets, so it does not notice."""
    data = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return data
