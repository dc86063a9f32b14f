"""The option --env-file, for service managers that cannot keep environment variables private.

A plain line is literal, so that a password or a Windows path needs no escapes. (python-dotenv would
put a line break in "C:\\new".) A line that starts with ``export`` is quoted as in a POSIX shell.
Nothing is expanded or run, and no error quotes the file, which holds secrets.
"""

import json
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import read_text

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
PLAIN = re.compile(rf"""({NAME})\s*=\s*(["']?)([^\0]*?)\2(\s+#.*)?""")
LINE_END = r"(?:[^\S\n]+#.*)?[^\S\n]*(?:\n|\Z)"
MULTILINE = re.compile(rf"""\s*({NAME}) *= *(["'])((?:(?!\2)[^\0])*+)\2{LINE_END}""")

QUOTED = r"""'[^'\0]*'|"(?:\\[^\0]|[^"\\\0])*+"|\\[^\0]"""
SHELL_ASSIGNMENT = re.compile(rf"""(?:[ \t]|\\\n)+({NAME})=((?:{QUOTED}|[^\s'"\\;\0])*+)""")
EXPORT = re.compile(rf"\s*export(?P<assignments>(?:{SHELL_ASSIGNMENT.pattern})+);?{LINE_END}")


def load(
    env_file: Annotated[
        Path | None,
        typer.Option(
            help="Lines of NAME=value, or the output of env. They override the environment."
        ),
    ] = None,
) -> None:
    if not env_file:
        return
    for name, value in _read(env_file).items():
        try:
            os.environ[name] = value
        except UnicodeError:
            raise InvalidError(
                f"{env_file}: this locale cannot hold the value of {name}; use a UTF-8 locale"
            ) from None


def _read(path: Path) -> dict[str, str]:
    text = read_text(path)
    try:
        return _from_json(text) if text.lstrip().startswith("{") else _from_lines(text)
    except InvalidError as error:
        raise InvalidError(f"{path}: {error}") from None


def _from_json(text: str) -> dict[str, str]:
    """Read the output of ``crawlctl env --json``."""
    try:
        variables: dict[str, str] = json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidError("it starts like JSON, but is not valid JSON") from None
    for name, value in variables.items():
        is_text = isinstance(value, str) and not re.search(r"[\0\ud800-\udfff]", value)
        if not (is_text and re.fullmatch(NAME, name)):
            raise InvalidError('write each entry of the JSON object as "NAME": "value"')
    return variables


def _from_lines(text: str) -> dict[str, str]:
    # Files that were joined have a byte order mark at the start of each part.
    text = "".join(line.removeprefix("\ufeff") + "\n" for line in text.splitlines())
    variables: dict[str, str] = {}
    position = 0
    while position < len(text):
        end = text.index("\n", position) + 1
        line = text[position:end].strip()
        if _is_blank_or_comment(line):
            pass
        elif found := EXPORT.match(text, position):
            for name, word in SHELL_ASSIGNMENT.findall(found["assignments"]):
                variables[name] = re.sub(QUOTED, _unquote, word)
            end = found.end()
        elif (found := MULTILINE.match(text, position)) and not _are_plain_lines(found[0]):
            variables[found[1]], end = found[3], found.end()
        elif found := PLAIN.fullmatch(line):
            variables[found[1]] = found[3]
        else:
            raise InvalidError(_advice(line, number=text.count("\n", 0, end)))
        position = end
    return variables


def _is_blank_or_comment(line: str) -> bool:
    return not line or line.startswith("#")


def _are_plain_lines(text: str) -> bool:
    """A value may start with a quote that is never closed, so lines are joined only if need be."""
    lines = map(str.strip, text.splitlines())
    return all(_is_blank_or_comment(line) or PLAIN.fullmatch(line) for line in lines)


def _unquote(quoted: re.Match[str]) -> str:
    text = quoted[0]
    if text.startswith("'"):
        return text[1:-1]
    if text.startswith('"'):
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", text[1:-1])
    return text[1:].removesuffix("\n")


def _advice(line: str, number: int) -> str:
    if "\0" in line:
        return f"line {number} is not UTF-8; save the file as UTF-8"
    if re.match(r"export\s", line):
        return f"write line {number} as export NAME='value', and close each quote"
    return f"write line {number} as NAME=value"
