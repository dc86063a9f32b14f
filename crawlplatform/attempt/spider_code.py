"""Reads a spider's signatures and source, to find out which arguments it can use.

``scrapy.Spider`` accepts any argument and sets it as an attribute, so a signature is not enough.
"""

import ast
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any

from scrapy import Spider

FRAMEWORK_MODULES = ("scrapy.", "crawlplatform.workers.")
CONSTRUCTORS = ("__init__", "from_crawler")
SPIDER_VARIABLE = re.compile(r"self|cls|.*spider", re.IGNORECASE)
URI_PARAMETER = re.compile(r"%\((\w+)\)")  # a feed's URI can name any attribute
KEY_METHODS = ("get", "pop", "setdefault")


@dataclass
class NameUse:
    """The names that a spider's own classes use."""

    arguments: set[str] = field(default_factory=set)
    """Those that look like arguments, other than the constructors' parameters."""
    read: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    is_dynamic: bool = False
    """The code may use any name, as with ``vars(self)`` or a loop over ``kwargs``."""


def parameters(function: Callable[..., Any]) -> list[Parameter]:
    """Return a function's parameters without evaluating its annotations.

    Python 3.14 would evaluate them, and fail on a name that is imported only for type checkers.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    else:
        signature = inspect.signature(function)
    return list(signature.parameters.values())


def initializers(spider: type[Spider]) -> Iterator[list[Parameter]]:
    """Yield the parameters of each ``__init__`` that an argument can reach, in order."""
    for cls in spider.__mro__[: spider.__mro__.index(Spider) + 1]:
        if "__init__" in vars(cls):
            yield (own := parameters(vars(cls)["__init__"])[1:])
            if not takes_any_name(own):
                return


def takes_any_name(own: list[Parameter]) -> bool:
    return any(each.kind is Parameter.VAR_KEYWORD for each in own)


def named_parameters(spider: type[Spider]) -> set[str]:
    """Return the parameters of the spider's constructors, other than Scrapy's own."""
    found = [parameters(spider.from_crawler)[1:], *initializers(spider)]
    by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {each.name for own in found for each in own if each.kind in by_name} - {"name"}


def find_name_use(spider: type[Spider]) -> NameUse:
    use = NameUse()
    inherited = {"crawler", "settings", "allowed_domains", "start_urls", "name"}
    for cls in spider.__mro__:
        if cls.__module__.startswith(FRAMEWORK_MODULES) or cls.__module__ in ("builtins", "typing"):
            inherited |= vars(cls).keys()
        elif definition := _definition_of(cls):
            _NameFinder(use).visit(definition)
            use.arguments |= {name for name, value in vars(cls).items() if _is_plain(value)}
        else:
            use.is_dynamic = True
    use.arguments |= {name for name in use.read - use.assigned if not hasattr(spider, name)}
    use.read |= use.arguments | inherited
    use.arguments = {name for name in use.arguments - inherited if not name.isupper()}
    return use


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, str | int | float)


def _definition_of(cls: type) -> ast.ClassDef | None:
    try:
        module = ast.parse(inspect.getsource(sys.modules[cls.__module__]))
    except (OSError, TypeError, KeyError, SyntaxError):
        return None
    classes = (node for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    found = [node for node in classes if node.name == cls.__name__]
    return found[0] if len(found) == 1 else None


class _NameFinder(ast.NodeVisitor):
    def __init__(self, use: NameUse) -> None:
        self._use = use
        self._kwargs = ""
        """The name of the ``**`` parameter, inside a constructor."""

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        outer = self._kwargs
        if node.name in CONSTRUCTORS and node.args.kwarg:
            self._kwargs = node.args.kwarg.arg
        self.generic_visit(node)
        self._kwargs = outer

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if _is_spider(node.value):
            (self._use.read if isinstance(node.ctx, ast.Load) else self._use.assigned).add(
                node.attr
            )
            self._use.is_dynamic |= node.attr in ("__dict__", "__getattribute__")
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("getattr" | "hasattr"), [owner, key, *_]) if _is_spider(owner):
                self._look_up(key)
            case ast.Call(ast.Name("vars"), [owner]) if _is_spider(owner):
                self._use.is_dynamic = True
            case ast.Call(ast.Attribute(ast.Name(self._kwargs), method), [key, *rest]) if (
                method in KEY_METHODS
            ):
                self._look_up(key, *rest)
                return
            case ast.Call(ast.Attribute(_, method), args, keywords) if method in CONSTRUCTORS:
                self._visit_forwarding([*args, *(each.value for each in keywords)])
                return
            case ast.Call(ast.Name("cls"), args, keywords):
                self._visit_forwarding([*args, *(each.value for each in keywords)])
                return
        self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if self._is_kwargs(node.value):
            self._look_up(node.slice)
        else:
            self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        if isinstance(node.ops[0], ast.In | ast.NotIn) and self._is_kwargs(node.comparators[0]):
            self._look_up(node.left)
        else:
            self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self._use.read.update(URI_PARAMETER.findall(node.value))

    def visit_Name(self, node: ast.Name) -> None:
        self._use.is_dynamic |= self._is_kwargs(node)  # in any way but those above

    def _visit_forwarding(self, values: list[ast.expr]) -> None:
        for value in values:
            if not self._is_kwargs(value):
                self.visit(value)

    def _look_up(self, key: ast.expr, *rest: ast.expr) -> None:
        if isinstance(key, ast.Constant) and isinstance(key.value, str):
            self._use.arguments.add(key.value)
        else:
            self._use.is_dynamic = True
        for node in (key, *rest):
            self.visit(node)

    def _is_kwargs(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id == self._kwargs


def _is_spider(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and bool(SPIDER_VARIABLE.fullmatch(node.id))
