"""A script that prints, as JSON, what the installed version of the platform offers.

Each version's own interpreter runs it, so it relies on public names only, and finds everything else
by its type. The output maps a topic to a list of facts. Each fact is one line of text, and stays
true when something is added, so a compatible version has all the facts of an earlier one.
"""

import ast
import inspect
import json
import pkgutil
import re
import sys
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import typer
from fastapi import APIRouter
from pydantic import BaseModel
from scrapy.settings import Settings
from scrapy.spiderloader import SpiderLoader
from sqlalchemy import Table

import crawlplatform
import scheduler

# Nodes and eggs of different versions call these in each other, or a configuration file names them.
ENTRY_POINTS = (
    "crawlplatform.attempt.main:run_attempt",
    "crawlplatform.attempt.main:inspect_egg",
    "scheduler.node.app:application",
    "scheduler.cli.main:main",
)
# Importing one of these runs it.
SCRIPTS = ("scheduler.cli.__main__", "scheduler.store.migrations.env")

SETTING = r"CRAWL_[A-Z_]*[A-Z]"
# Meta keys, stats, cookies, the request log's name, and the labels of queued jobs.
SHARED_STRING = r"crawl_[a-z_]+|_crawl_trust|crawl/[a-z_/]+|crawlplatform\.requests|@[a-z]+:?"


def commands():
    with patch.object(typer.Typer, "__call__", autospec=True) as run:
        pkgutil.resolve_name("scheduler.cli.main:main")()
    return _command("crawlctl", typer.main.get_command(run.call_args.args[0]))


def _command(name, command):
    yield f"{name} requires {sum(each.required for each in command.params)} parameters"
    if getattr(command, "invoke_without_command", False):
        yield f"{name} runs without a subcommand"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        spellings = [*each.opts, *each.secondary_opts]
        for spelling in [f"argument {arguments.index(each)}"] if each in arguments else spellings:
            subject = f"{name} {spelling}"
            yield f"{subject} has nargs={each.nargs}, multiple={each.multiple}"
            yield f"{subject} is a flag: {getattr(each, 'is_flag', False)}"
            yield f"{subject} defaults to {each.default}"
            yield from _contents(subject, each.type_descriptor.annotation)
            if each.envvar:
                yield f"{subject} reads {each.envvar}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {word}", subcommand)


def python_names():
    for name in ENTRY_POINTS:
        parameters = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
        yield f"{name} needs {sum(each.default is each.empty for each in parameters)} arguments"
    for name in crawlplatform.__all__:
        value = getattr(crawlplatform, name)
        if not (inspect.isclass(value) and issubclass(value, Exception)):  # they have no signature
            yield from _signature(name, value)
        if inspect.isclass(value):
            yield from _members(name, value)


def _members(name, cls):
    for base in cls.__mro__:
        if not base.__module__.startswith("crawlplatform"):
            yield f"{name} is a {base.__name__}"
            continue
        for member in (member for member in vars(base) if not member.startswith("_")):
            if callable(value := getattr(cls, member)):
                yield from _signature(f"{name}.{member}", value)
            else:
                yield f"{name}.{member} = {value!r}"


def _signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    yield f"{name} requires {[each.name for each in named if each.default is each.empty]}"
    yield f"{name} is async: {inspect.iscoroutinefunction(function)}"
    for position, each in enumerate(parameters):
        place = position if each in named and each.kind != each.KEYWORD_ONLY else each.kind.name
        yield f"{name} takes {each.replace(annotation=each.empty)} at {place}"


def spiders():
    settings = Settings()
    settings.setmodule("crawlplatform.settings")
    loader = SpiderLoader.from_settings(settings)
    for name in loader.list():
        spider = loader.load(name)
        yield f"{name} is a spider"
        if issubclass(spider, crawlplatform.TaskSpider):
            yield f"{name} takes tasks"
        for each in inspect.signature(spider).parameters.values():
            yield f"{name} takes {each.replace(annotation=each.empty)}"


def settings():
    yield from _strings(SETTING)
    for model in _subclasses(BaseModel):
        for field in model.model_fields.values():
            if re.fullmatch(SETTING, field.alias or ""):
                yield field.alias
                yield f"{field.alias} defaults to {field.default}"


def shared_strings():
    return _strings(SHARED_STRING)


def compression_dictionaries():
    """A queued request can only be inflated with the bytes that it was deflated with."""
    return (repr(each) for each in _literals() if isinstance(each, bytes) and b'"callback"' in each)


def stored_fields():
    """Tables and columns, with the enum values and the JSON fields that the columns hold."""
    tables = {getattr(value, "__table__", value) for value in _globals() if _is_table(value)}
    for column in (column for table in tables for column in table.columns):
        yield (name := f"{column.table.name}.{column.name}")
        for content in vars(column.type).values():
            yield from _contents(name, content)


def _is_table(value):
    return isinstance(value, Table) or (inspect.isclass(value) and "__table__" in vars(value))


def _contents(name, annotation):
    """The values of the enums and literals in a type, and the fields of its models."""
    if get_origin(annotation) is Literal:
        yield from (f"{name} may be {value}" for value in get_args(annotation))
    elif get_args(annotation):
        for inner in get_args(annotation):
            yield from _contents(name, inner)
    elif inspect.isclass(annotation) and issubclass(annotation, Enum):
        yield from (f"{name} may be {member.value}" for member in annotation)
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            yield (path := f"{name}.{field.alias or key}")
            yield from _contents(path, field.annotation)


def protocol_messages():
    """One entry for each message. Its class may be renamed, so the name is only a label."""
    for name, value in vars(import_module("crawlplatform.protocol")).items():
        if inspect.isclass(value) and issubclass(value, BaseModel):
            required = [key for key, field in value.model_fields.items() if field.is_required()]
            yield {"name": name, "fields": list(_contents("", value)), "required": sorted(required)}


def routes():
    """Including those that /openapi.json leaves out: the protocol's and the dashboard's."""
    for router in (value for value in _globals() if isinstance(value, APIRouter)):
        for route in router.routes:
            yield from (f"{method} {route.path}" for method in getattr(route, "methods", ()))


def _strings(pattern):
    return (each for each in _literals() if isinstance(each, str) and re.fullmatch(pattern, each))


@cache
def _literals():
    """Every literal value in the source, apart from the migrations."""
    folders = (*crawlplatform.__path__, *scheduler.__path__)
    files = (file for folder in folders for file in Path(folder).rglob("*.py"))
    trees = (ast.parse(file.read_bytes()) for file in files if file.parent.name != "versions")
    return [node.value for tree in trees for node in ast.walk(tree) if type(node) is ast.Constant]


def _globals():
    modules = [module for name, module in sys.modules.items() if name.startswith("scheduler.")]
    return [value for module in modules for value in vars(module).values()]


def _subclasses(cls):
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def main():
    for module in pkgutil.walk_packages(scheduler.__path__, "scheduler."):
        if module.name not in SCRIPTS:
            import_module(module.name)
    topics = (
        commands,
        python_names,
        spiders,
        settings,
        shared_strings,
        compression_dictionaries,
        stored_fields,
        protocol_messages,
        routes,
    )
    print(json.dumps({topic.__name__: list(topic()) for topic in topics}))


if __name__ == "__main__":
    main()
