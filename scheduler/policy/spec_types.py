"""The types of the values in specs, and the base class of the models that users write."""

import json
import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    ValidationInfo,
    model_validator,
)

from crawlplatform.domains import normalize_host
from scheduler.policy import documents
from scheduler.policy.units import parse_duration, parse_size


def _matching(pattern: str, rule: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:80]!r} is not allowed; use {rule}")
        return text

    return check


check_name = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", "up to 64 letters, digits, '_', '-' and '.'"
)
check_label = _matching(
    r"[A-Za-z0-9_][A-Za-z0-9_.:=-]{0,39}", "up to 40 letters, digits and any of _ - . : ="
)
check_spider_name = _matching(
    r"[^\x00-\x1f/\\.][^\x00-\x1f/\\]{0,127}", "up to 128 characters, with no slash or leading dot"
)
check_version = _matching(r"[^\x00-\x1f]{1,128}", "1 to 128 printable characters")
check_job_id = _matching(r"[A-Za-z0-9_-]{1,64}", "up to 64 letters, digits, '_' and '-'")
check_field = _matching(r"[^\x00-\x1f]{1,128}", "a field's name, of up to 128 characters")
check_key = _matching(r"[\w.-]{1,128}", "letters, digits, '_', '-' and '.'")
check_argument_name = _matching(r"[\w.:\[\]-]{1,128}", "letters, digits and any of _-.:[]")
check_secret_name = _matching(
    r"(?!CRAWL_|SCRAPY_|PYTHON|PATH$|HOME$)[A-Za-z_][A-Za-z0-9_]{0,63}",
    "a variable's name of up to 64 characters, such as SHOP_PASSWORD, that the node does not use",
)


def _written_as(parse: Callable[[str], object]) -> BeforeValidator:
    def check(value: object) -> object:
        parse(str(value))
        return value

    return BeforeValidator(check)


def _argument(value: object) -> str:
    """Spiders get text, exactly as from ``scrapy crawl -a``."""
    if not isinstance(value, str | int | float):
        raise ValueError("an argument is text or a number; put a list or table in a JSON string")
    text = value if isinstance(value, str) else json.dumps(value)
    if "\0" in text:
        raise ValueError("it holds a NUL character; remove it")
    return text


def check_depth(value: JsonValue, depth: int = 20) -> JsonValue:
    """Refuse deep nesting, which could be stored but not read back."""
    if isinstance(value, dict | list):
        if not depth:
            raise ValueError("it is nested over 20 levels deep; flatten it")
        for inner in value.values() if isinstance(value, dict) else value:
            check_depth(inner, depth - 1)
    return value


def _share(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"{share:g} is not a share; write 90% as 0.9")
    return share


Name = Annotated[str, AfterValidator(check_name)]
DomainName = Annotated[
    str, AfterValidator(lambda name: name if name == "*" else normalize_host(name))
]
Label = Annotated[str, AfterValidator(check_label)]
Version = Annotated[str, AfterValidator(check_version)]
JobId = Annotated[str, AfterValidator(check_job_id)]
Key = Annotated[str, AfterValidator(check_key)]
ArgumentName = Annotated[str, AfterValidator(check_argument_name)]
FieldName = Annotated[str, AfterValidator(check_field)]
SecretName = Annotated[str, AfterValidator(check_secret_name)]
Share = Annotated[float, AfterValidator(_share)]
Duration = Annotated[str, _written_as(parse_duration)]
Size = Annotated[str, _written_as(parse_size)]
Setting = Annotated[JsonValue, AfterValidator(lambda value: check_depth(value))]
Argument = Annotated[str, BeforeValidator(_argument)]


class StrictModel(BaseModel):
    """Refuses keys that it does not know, since a misspelt one would silently do nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any, info: ValidationInfo) -> Any:
        if info.context == documents.STORED:
            return data
        known = list(cls.model_fields)
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                close = get_close_matches(key, known, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(known)}"
                raise ValueError(f"unknown key {key!r}; {hint}")
        return data

    @model_validator(mode="after")
    def _storable(self) -> Self:
        try:
            json.dumps(self.model_dump(), ensure_ascii=False, default=str).encode()
        except UnicodeEncodeError:
            raise ValueError("a value holds half of a surrogate pair; send valid Unicode") from None
        return self
