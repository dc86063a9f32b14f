"""Writes Parquet one row group at a time. It needs the package's `parquet` extra."""

import io
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from crawlplatform.protocol import MB
from scheduler.export.table import Column, ColumnType, ItemTable, Source, as_texts

MEDIA_TYPE = "application/vnd.apache.parquet"
GROUP_BYTES = 16 * MB
TYPES = {
    ColumnType.BOOLEAN: pa.bool_(),
    ColumnType.INTEGER: pa.int64(),
    ColumnType.BIG_INTEGER: pa.int64(),
    ColumnType.FLOAT: pa.float64(),
}


def write(source: Source) -> Iterator[bytes]:
    with closing(ItemTable(source)) as table:
        yield from table.find_columns()
        yield from _write_rows(table)


def _write_rows(table: ItemTable) -> Iterator[bytes]:
    types = ((name, TYPES.get(kind, pa.string())) for name, kind in table.columns.items())
    schema, sink = pa.schema(list(types)), io.BytesIO()
    with ParquetWriter(sink, schema, compression="zstd") as writer:
        for group in _groups(table, schema):
            if group:
                writer.write_table(pa.Table.from_batches(group))
            yield _drain(sink)
    yield _drain(sink)


def _groups(table: ItemTable, schema: Any) -> Iterator[list[Any]]:
    """Yield after every batch: a full row group, or else an empty one, so that no step is long."""
    group, size = [], 0
    for columns in table.batches():
        if not columns:
            yield []
            continue
        group.append(pa.record_batch(list(map(_array, columns, schema.types)), schema=schema))
        if (size := size + group[-1].nbytes) > GROUP_BYTES:
            yield group
            group, size = [], 0
        else:
            yield []
    yield group


def _array(values: Column, kind: Any) -> Any:
    return pa.array(as_texts(values, null=None) if kind == pa.string() else values, kind)


def _drain(sink: io.BytesIO) -> bytes:
    """Empty the buffer. The writer counts its own offsets, so it does not notice."""
    data = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return data
