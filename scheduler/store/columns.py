"""Column types that behave alike on SQLite, PostgreSQL and MySQL."""

from datetime import UTC, datetime
from enum import Enum
from typing import Any

from pydantic import BaseModel
from sqlalchemy import BigInteger, DateTime, Dialect, Integer, LargeBinary, String, Text
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeDecorator

MYSQL = ("mysql", "mariadb")

# MySQL's plain types stop at 64 KB and at whole seconds. SQLite counts only in an INTEGER.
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
    """Stored in UTC without a zone, and read back with one."""

    impl = Timestamp
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class EnumText(TypeDecorator[Enum]):
    """An enum as plain text, so that a new member needs no migration."""

    impl = String(24)
    cache_ok = True

    def __init__(self, enum: type[Enum]) -> None:
        super().__init__()
        self.enum = enum

    def process_bind_param(self, value: Enum | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value.value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Enum | None:
        return None if value is None else self.enum(value)


class PydanticJSON(TypeDecorator[BaseModel]):
    """A pydantic model as JSON text."""

    impl = LongText
    cache_ok = True

    def __init__(self, model: type[BaseModel]) -> None:
        super().__init__()
        self.model = model

    def process_bind_param(self, value: BaseModel | None, dialect: Dialect) -> str | None:
        return None if value is None else value.model_dump_json()

    def process_result_value(self, value: str | None, dialect: Dialect) -> BaseModel | None:
        return None if value is None else self.model.model_validate_json(value)


def format_timestamp(moment: datetime) -> str:
    """A stored time, as the API writes one."""
    return moment.isoformat().replace("+00:00", "Z")
