"""Reads crawl.toml, however an editor saved it."""

import tomllib
from pathlib import Path
from typing import Any

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import read_text

# Text that is pasted from a word processor or a chat often has these.
PASTED_CHARACTERS = {
    "\u201c": "a curly quote",
    "\u201d": "a curly quote",
    "\xa0": "a no-break space",
    "```": "a Markdown fence",
}


def read_crawl_file(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        contents = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidError(f"{path} is not valid TOML: {error}{_hint(text)}") from None
    _table(contents, "schedules", path)
    for name, rule in _table(contents, "domains", path).items():
        inner = rule.items() if isinstance(rule, dict) else ()
        if any(isinstance(value, dict) for key, value in inner if key != "headers"):
            raise InvalidError(f'{path}: put the domain in quotes, as in [domains."{name}.com"]')
    return contents


def _table(contents: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    if not isinstance(table := contents.get(name, {}), dict):
        raise InvalidError(f"{path}: start each of the {name} with a line like [{name}.NAME]")
    return table


def _hint(text: str) -> str:
    for number, line in enumerate(text.split("\n"), 1):
        for characters, name in PASTED_CHARACTERS.items():
            if characters in line.partition("#")[0]:
                return f"; line {number} has {name}, which TOML does not allow"
    return ""
