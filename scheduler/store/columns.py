"""Column types that behave alike on SQLite, PostgreSQL and MySQL."""

import json
import logging
from collections.abc import Collection
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    DateTime,
    Dialect,
    Insert,
    Integer,
    LargeBinary,
    String,
    Text,
    any_,
    func,
    literal,
    select,
)
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeDecorator

from scheduler.policy import documents

logger = logging.getLogger(__name__)

MYSQL = ("mysql", "mariadb")

# MySQL's default types stop at 64 KB and at whole seconds. SQLite auto-increments only an INTEGER.
LongText = Text().with_variant(mysql.LONGTEXT(), *MYSQL)
Bytes = LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL)
Timestamp = DateTime().with_variant(mysql.DATETIME(fsp=6), *MYSQL)
Serial = BigInteger().with_variant(Integer(), "sqlite")

# By default MySQL would take "Shop" and "shop" for the same name.
TABLE_OPTIONS: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in MYSQL
    for option, value in {"charset": "utf8mb4", "collate": "utf8mb4_bin"}.items()
}


class UTCDateTime(TypeDecorator[datetime]):
    """A time that is stored in UTC without a zone, and read back with one."""

    impl = Timestamp
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class EnumText(TypeDecorator[StrEnum]):
    """An enum as plain text, so that a new member needs no migration."""

    impl = String(24)
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_bind_param(self, value: StrEnum | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value.value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        if value is None:
            return None
        member = documents.load_member(self.enum, value)
        if member.name not in self.enum.__members__:
            _warn_once(self.enum.__name__, value)
        return member


class PydanticJSON(TypeDecorator[BaseModel]):
    """A pydantic model as JSON text that older and newer versions can share."""

    impl = LongText
    cache_ok = True

    def __init__(self, model: type[BaseModel]) -> None:
        super().__init__()
        self.model = model

    def process_bind_param(self, value: BaseModel | None, dialect: Dialect) -> str | None:
        return None if value is None else documents.dump(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> BaseModel | None:
        if value is None:
            return None
        document = documents.load(self.model, value)
        if keys := documents.unknown_keys(document):
            _warn_once(self.model.__name__, ", ".join(keys))
        return document


class Unindexed(FunctionElement[Any]):
    """A column whose index SQLite must not use.

    SQLite has no statistics, so it may take an index on a job's state for a selective one, and then
    read every job that ever succeeded.
    """

    inherit_cache = True

    def __init__(self, column: QueryableAttribute[Any]) -> None:
        super().__init__(column)
        self.type = column.type


@compiles(Unindexed)
def _compile_unindexed(element: Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    prefix = "+" if compiler.dialect.name == "sqlite" else ""
    return prefix + compiler.process(element.clauses, **options)


def is_among(
    dialect: str, column: QueryableAttribute[Any], values: Collection[int | str]
) -> ColumnElement[bool]:
    """``IN`` with one parameter for all values. Binding thousands costs more than their query."""
    if dialect == "postgresql":
        return column == any_(literal(list(values), ARRAY(column.type)))
    if dialect == "sqlite":
        return column.in_(select(func.json_each(json.dumps(list(values))).table_valued("value")))
    return column.in_(values)


def insert_new(dialect: str, table: type[Any]) -> Insert:
    """An INSERT that leaves out the rows whose primary key is taken."""
    if dialect in MYSQL:
        return mysql.insert(table).prefix_with("IGNORE")
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return insert.on_conflict_do_nothing()


@lru_cache(maxsize=1000)
def _warn_once(kind: str, unknown: str) -> None:
    logger.warning("A stored %s has what this version does not understand: %s", kind, unknown)


def format_timestamp(moment: datetime) -> str:
    """Format a stored time as the API does."""
    return moment.isoformat().replace("+00:00", "Z")
