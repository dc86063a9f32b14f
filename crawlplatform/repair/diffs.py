"""Writes replacements as a diff of the project's source that changes only string literals."""

import ast
import codecs
import difflib
from collections.abc import Iterable, Iterator
from itertools import accumulate

from crawlplatform.protocol import Replacement
from crawlplatform.repair.sources import SourceFile, Sources

# The source may hold passwords, and anyone who may read a job may read the diff.
CONTEXT_LINES = 1
NO_NEWLINE = "\n\\ No newline at end of file\n"


def make_diff(sources: Sources, replacements: Iterable[Replacement]) -> tuple[str, list[bool]]:
    """Return the diff, and for each replacement whether it is in there."""
    edits: dict[str, dict[ast.Constant, str]] = {}
    included = []
    for each in replacements:
        source = sources.file(each.file)
        own = dict(_edits(source, each))
        included.append(bool(own) and _patched(source, own) is not None)
        if included[-1]:
            edits.setdefault(each.file, {}).update(own)
    files = (_file_diff(sources.file(name), edits[name]) for name in sorted(edits))
    return "".join(line for lines in files for line in lines), included


def _edits(source: SourceFile, replacement: Replacement) -> Iterator[tuple[ast.Constant, str]]:
    for literal in source.literals_for(replacement.old):
        ending = replacement.old.removeprefix(str(literal.value))  # which the project's code adds
        if (
            literal.lineno == replacement.line
            and replacement.new
            and replacement.new.endswith(ending)
        ):
            yield literal, replacement.new.removesuffix(ending)


def _patched(source: SourceFile, edits: dict[ast.Constant, str]) -> str | None:
    """Return the file with the new literals, or None unless that changes nothing else in it."""
    data = source.data
    bom = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    starts = [0, *accumulate(map(len, data[bom:].splitlines(keepends=True)), initial=bom)]
    for literal in sorted(edits, key=_position, reverse=True):
        start = starts[literal.lineno] + literal.col_offset
        end = starts[literal.end_lineno or 0] + (literal.end_col_offset or 0)
        data = data[:start] + _quoted(edits[literal], data[end - 1 : end]) + data[end:]
    values = {_position(literal): value for literal, value in edits.items()}
    wanted = ast.parse(source.data)
    for node in ast.walk(wanted):
        if isinstance(node, ast.Constant):
            node.value = values.get(_position(node), node.value)
    try:
        return data.decode() if ast.dump(ast.parse(data)) == ast.dump(wanted) else None
    except (SyntaxError, ValueError):
        return None  # the literal is part of an f-string, or the file is not UTF-8


def _quoted(text: str, old_quote: bytes) -> bytes:
    """Keep the project's kind of quotes, where that takes no escape."""
    literal = repr(text)
    return (f'"{literal[1:-1]}"' if old_quote == b'"' and '"' not in text else literal).encode()


def _position(node: ast.Constant) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _file_diff(source: SourceFile, edits: dict[ast.Constant, str]) -> Iterator[str]:
    """Without a ``diff --git`` line, git takes the paths as relative to the current folder."""
    old, new = _lines(source.data.decode()), _lines(_patched(source, edits) or "")
    names = (f"a/{source.name}", f"b/{source.name}")
    for line in difflib.unified_diff(old, new, *names, n=CONTEXT_LINES):
        yield line if line.endswith("\n") else line + NO_NEWLINE


def _lines(text: str) -> list[str]:
    """Split as git does, only at line feeds."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])
