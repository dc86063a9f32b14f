"""Reads crawl.toml, however an editor saved it."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

from crawlplatform.errors import InvalidError, TooLargeError

MAX_BYTES = 8 * 2**20
# Word processors and chat programs put these in.
STRAYS = {
    "\u201c": "a curly quote",
    "\u201d": "a curly quote",
    "\xa0": "a no-break space",
    "```": "a Markdown fence",
}


def read_crawl_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"{path} is over {MAX_BYTES // 2**20}MB; split it")
    text = _decode(data, path).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    try:
        contents = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidError(f"{path} is not valid TOML: {error}{_hint(text)}") from None
    _table(contents, "schedules", path)
    for name, rule in _table(contents, "domains", path).items():
        if isinstance(rule, dict) and any(isinstance(value, dict) for value in rule.values()):
            raise InvalidError(f'{path}: put the domain in quotes, as in [domains."{name}.com"]')
    return contents


def _table(contents: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    if not isinstance(table := contents.get(name, {}), dict):
        raise InvalidError(f"{path}: start each of the {name} with a line like [{name}.NAME]")
    return table


def _decode(data: bytes, path: Path) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def _hint(text: str) -> str:
    for number, line in enumerate(text.split("\n"), 1):
        for stray, name in STRAYS.items():
            if stray in line.partition("#")[0]:
                return f"; line {number} has {name}, which TOML does not allow"
    return ""
