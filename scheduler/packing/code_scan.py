"""Finds settings and file paths in a project's code, without running it."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

COMPUTED = object()
"""The value of a setting that is not written out as a literal."""

# The functions whose first argument is a file's path.
PATH_FUNCTIONS = ("open", "Path", "connect", "read_csv", "read_json", "read_excel", "load_dotenv")
PATH_CALL = rf"\b(?:{'|'.join(PATH_FUNCTIONS)})\("


@dataclass(frozen=True)
class Setting:
    name: str
    value: object
    texts: list[str]
    """Every string that is written in its value."""
    paths: list[str]
    """Its value, or the keys of its value, as far as their start is written out."""
    place: str


@dataclass
class Findings:
    settings: list[Setting] = field(default_factory=list)
    paths: list[tuple[str, str]] = field(default_factory=list)
    """Each path that the code opens, with the place."""


def scan(files: dict[str, Path], settings_module: str, names: Collection[str]) -> Findings:
    """Find the named settings in the settings module, and in code such as ``custom_settings``."""
    found, of_interest = Findings(), re.compile("|".join([PATH_CALL, *names]).encode())
    settings_files = set(_settings_files(files, settings_module, set()))
    for name, path in files.items():
        if not (name.endswith(".py") and not _is_test(name)):
            continue
        if not of_interest.search(source := path.read_bytes()):
            continue
        for node in ast.walk(_parse(source)):
            for key, value in _assignments(node, is_settings=name in settings_files):
                if key in names:
                    place = f"{name}:{value.lineno}"
                    parts = value.keys if isinstance(value, ast.Dict) else [value]
                    paths = list(filter(None, map(_start_of_path, parts)))
                    found.settings.append(
                        Setting(key, _literal(value), _texts(value), paths, place)
                    )
            if isinstance(node, ast.Call) and (opened := _opened_path(node)):
                found.paths.append((opened, f"{name}:{node.lineno}"))
    return found


def _settings_files(files: dict[str, Path], module: str, seen: set[str]) -> Iterator[str]:
    """Yield the settings module's file, and those of the modules that it imports from."""
    stem = module.replace(".", "/")
    for name in {f"{stem}.py", f"{stem}/__init__.py"} & files.keys() - seen:
        seen.add(name)
        yield name
        for node in ast.walk(_parse(files[name].read_bytes())):
            if isinstance(node, ast.ImportFrom):
                package = name.split("/")[: -node.level] if node.level else []
                yield from _settings_files(files, ".".join([*package, node.module or ""]), seen)


def _assignments(node: ast.AST, *, is_settings: bool) -> Iterator[tuple[Any, ast.expr]]:
    match node:
        case ast.Assign(targets=[ast.Name(id=key)], value=value) if is_settings:
            yield key, value
        case ast.AnnAssign(target=ast.Name(id=key), value=ast.expr() as value) if is_settings:
            yield key, value
        case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=key))], value=value):
            yield key, value
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            yield from ((key.value, each) for key, each in pairs if isinstance(key, ast.Constant))
        case ast.Call(func=ast.Attribute(attr="set"), args=[ast.Constant(value=key), value, *_]):
            yield key, value
        case ast.Call(func=ast.Name(id="dict"), keywords=keywords):
            yield from ((each.arg, each.value) for each in keywords)


def _opened_path(call: ast.Call) -> str:
    function = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    if function not in PATH_FUNCTIONS:
        return ""
    if call.args:
        return _start_of_path(call.args[0])
    return ".env" if function == "load_dotenv" else ""


def _start_of_path(node: ast.expr | None) -> str:
    match node:
        case ast.Constant(value=str(path)):
            return path
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            return _start_of_path(first)
        case ast.Call(func=ast.Name(id="Path") | ast.Attribute(attr="join"), args=[first, *_]):
            return _start_of_path(first)
    return ""


def _is_test(name: str) -> bool:
    return name.startswith(("tests/", "test/"))


def _parse(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # a node reports this, if a crawl imports the file
        return ast.Module([], [])


def _literal(value: ast.expr) -> object:
    try:
        return ast.literal_eval(value)
    except (ValueError, TypeError):
        return COMPUTED


def _texts(value: ast.expr) -> list[str]:
    constants = (each.value for each in ast.walk(value) if isinstance(each, ast.Constant))
    return [each for each in constants if isinstance(each, str)]
