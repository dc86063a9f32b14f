"""Reads and writes the JSON documents in the database, which several versions may share.

An older version must be able to read what we write, so ``dump`` leaves out each field marked with
``Since`` that has its default value. We must be able to read what a newer version writes, so
``load`` never raises. It sets aside what it does not understand, and ``dump`` puts that back.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from crawlplatform import __version__
from crawlplatform.errors import InvalidError
from crawlplatform.versions import Since

M = TypeVar("M", bound=BaseModel)
E = TypeVar("E", bound=StrEnum)

# The validation context of a stored document, as opposed to a user's input.
STORED = "stored"
_SET_ASIDE = "set_aside"


@dataclass(frozen=True)
class _SetAside:
    """The parts of a stored document that this version does not understand."""

    keys: list[str]
    """Their dotted names, for messages."""
    stored: dict[str, Any]
    """The JSON of each top-level key that contains such a part."""
    loaded: dict[str, Any]
    """The values that the model got for those keys instead."""


class NewField(NamedTuple):
    path: tuple[str | int, ...]
    version: str
    is_used: bool

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


def load(model: type[M], text: str) -> M:
    """Parse a stored document. A field whose value cannot be read gets its default."""
    try:
        return model.model_validate_json(text, extra="forbid", context=STORED)
    except ValidationError as error:
        paths = [each["loc"] for each in error.errors()]
    stored = _parse_object(text)
    document = model.model_construct(**_readable_fields(model, stored))
    affected = stored.keys() & {path[0] for path in paths if path}
    set_aside = _SetAside(
        keys=sorted({_dotted_name(stored, path) for path in paths}),
        stored={name: stored[name] for name in affected},
        loaded={name: value for name, value in document if name in affected},
    )
    # Pydantic copies and compares private state. Not every stored model can declare it.
    object.__setattr__(document, "__pydantic_private__", {_SET_ASIDE: set_aside})
    return document


def load_member(enum: type[E], value: str) -> E:
    """Parse a stored enum value. An unknown one becomes a member that equals none of the others."""
    with suppress(ValueError):
        return enum(value)
    # This is how an enum creates its members. It is not registered, so user input stays strict.
    member = str.__new__(enum, value)
    member._name_ = member._value_ = value
    return member


def dump(document: BaseModel) -> str:
    unused = [field.path for field in new_fields(document) if not field.is_used]
    set_aside = _set_aside(document)
    if not (unused or set_aside):
        return document.model_dump_json()
    data = document.model_dump(mode="json")
    for *parents, name in unused:
        holder: Any = data
        for parent in parents:
            holder = holder[parent]
        holder.pop(name, None)
    if set_aside:
        changed = {name for name, was in set_aside.loaded.items() if getattr(document, name) != was}
        data |= {name: value for name, value in set_aside.stored.items() if name not in changed}
    return json.dumps(data, separators=(",", ":"))


def convert(document: BaseModel, model: type[M], **more: Any) -> M:
    """Copy a document into a parent class or a subclass, keeping what ``load`` set aside."""
    shared = {name: value for name, value in document if name in model.model_fields}
    converted = model.model_construct(**shared | more)
    object.__setattr__(converted, "__pydantic_private__", document.__pydantic_private__)
    return converted


def unknown_keys(document: BaseModel) -> list[str]:
    """The keys of a loaded document whose name or value this version does not understand."""
    return set_aside.keys if (set_aside := _set_aside(document)) else []


def unsupported(document: BaseModel) -> str:
    """Say what this version does not understand in a document, or return "" if there is nothing."""
    if not (keys := unknown_keys(document)):
        return ""
    return (
        f"{', '.join(keys)}: this scheduler has version {__version__}, which does not support what "
        "is stored there; upgrade the scheduler, or change the spec"
    )


def require_supported(document: BaseModel) -> None:
    if problem := unsupported(document):
        raise InvalidError(problem)


def new_fields(value: object, path: tuple[str | int, ...] = ()) -> Iterator[NewField]:
    """Find the fields that are marked with ``Since``, at any depth."""
    if isinstance(value, BaseModel):
        marked = _marked_fields(type(value))
        for name in type(value).model_fields:
            inner = getattr(value, name)
            if name in marked:
                version, default = marked[name]
                yield NewField((*path, name), version, inner != default)
                if inner == default:
                    continue
            if inner is not None and not isinstance(inner, (str, int)):
                yield from new_fields(inner, (*path, name))
    elif isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(inner, BaseModel | dict | list | tuple):
                yield from new_fields(inner, (*path, key))


@cache
def _marked_fields(model: type[BaseModel]) -> dict[str, tuple[str, object]]:
    """The version and the default of each field that is marked with ``Since``."""
    return {
        name: (mark.version, field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
        for mark in field.metadata
        if isinstance(mark, Since)
    }


def _set_aside(document: BaseModel) -> _SetAside | None:
    return (document.__pydantic_private__ or {}).get(_SET_ASIDE)


def _parse_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text), dict):
            return data
    return {}


def _readable_fields(model: type[BaseModel], stored: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for name, field in model.model_fields.items():
        try:
            adapter = _field_adapter(model, name)
            values[name] = adapter.validate_python(stored[name], extra="ignore", context=STORED)
        except (KeyError, ValidationError):
            if field.is_required():
                assert field.annotation is not None
                values[name] = field.annotation()  # "" or 0
    return values


@cache
def _field_adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = model.model_fields[name]
    annotation: Any = (
        Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    )
    return TypeAdapter(annotation)


def _dotted_name(stored: Any, path: tuple[str | int, ...]) -> str:
    """Name the place of a validation error, without the labels that pydantic adds for unions."""
    names = []
    for part in path:
        if not (isinstance(stored, dict) and part in stored):
            break
        names.append(part)
        stored = stored[part]
    return ".".join(map(str, names or path[:1])) or "spec"
