"""Finds the string literal in a project's source that a running query came from."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from types import FrameType

from cssselect import SelectorError
from parsel import css2xpath

from crawlplatform.protocol import Language
from crawlplatform.repair.queries import Query

MAX_FRAMES = 8
MAX_FILES_SEARCHED = 2000
# A helper often adds one of these to the selector that it is given.
ENDING = re.compile(r"(\s*\*?::(text|attr\([^)]*\))|//?(text\(\)|@[\w-]+))$")

Stack = tuple[tuple[str, int], ...]
"""The files and lines of the project's own frames, the innermost first."""


@dataclass(frozen=True)
class SourceFile:
    name: str
    data: bytes
    literals: dict[str, list[ast.Constant]]
    statements: list[ast.stmt]

    def literals_for(self, text: str) -> list[ast.Constant]:
        return self.literals.get(text) or self.literals.get(ENDING.sub("", text) or text, [])

    def distance(self, line: int, literal: ast.Constant) -> int:
        """Return the size of the smallest statement, function or class that has both."""
        first, last = sorted((line, literal.lineno))
        spans = ((each.lineno, each.end_lineno or 0) for each in self.statements)
        sizes = (end - start + 1 for start, end in spans if start <= first and last <= end)
        return 0 if first == last else min(sizes, default=len(self.data))


class Sources:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.file, self._name_of = cache(self._read), cache(self._project_name)
        self._locate, self._everywhere = cache(self._find), cache(self._read_all)

    def query(self, language: Language, text: str, frame: FrameType | None) -> Query | None:
        """Return None for a query that is not the project's own."""
        return self._locate(language, text, tuple(islice(self._stack(frame), MAX_FRAMES)))

    def _stack(self, frame: FrameType | None) -> Iterator[tuple[str, int]]:
        while frame:
            if name := self._name_of(frame.f_code.co_filename):
                yield name, frame.f_lineno
            frame = frame.f_back

    def _find(self, language: Language, text: str, stack: Stack) -> Query | None:
        nearby = [
            (self.file(name).distance(line, literal), name, literal.lineno)
            for name, line in stack
            for literal in self.file(name).literals_for(text)
        ]
        nearest = min(nearby, default=(0,))[0]
        places = {(name, line) for distance, name, line in nearby if distance == nearest}
        if len(places := places or self._places(text)) == 1:
            return Query(language, text, *places.pop())
        if text.startswith("descendant-or-self::") and (query := self._as_restrict_css(text)):
            return query
        return Query(language, text, *stack[0]) if stack else None

    def _as_restrict_css(self, xpath: str) -> Query | None:
        """A link extractor keeps its ``restrict_css`` as XPath, and runs it from Scrapy's code."""
        texts = {text for source in self._everywhere() for text in source.literals}
        for text in sorted(each for each in texts if _as_xpath(each) == xpath):
            if len(places := self._places(text)) == 1:
                return Query(Language.CSS, text, *places.pop())
        return None

    def _places(self, text: str) -> set[tuple[str, int]]:
        sources = self._everywhere()
        return {(each.name, found.lineno) for each in sources for found in each.literals_for(text)}

    def _read_all(self) -> Sequence[SourceFile]:
        names = filter(None, map(self._name_of, map(str, sorted(self._root.rglob("*.py")))))
        return list(map(self.file, islice(names, MAX_FILES_SEARCHED)))

    def _project_name(self, filename: str) -> str:
        """Return a file's path in the project. An egg's copy of the platform is not the project."""
        if not (path := Path(filename)).is_relative_to(self._root):
            return ""
        name = path.relative_to(self._root).as_posix()
        is_platform = name.startswith("crawlplatform/") and "/spiders/" not in name
        return "" if is_platform else name

    def _read(self, name: str) -> SourceFile:
        source = SourceFile(name, b"", {}, [])
        with suppress(OSError, SyntaxError, ValueError):  # the egg may have only its bytecode
            source = SourceFile(name, (self._root / name).read_bytes(), {}, [])
            for node in ast.walk(ast.parse(source.data)):
                if isinstance(node, ast.stmt):
                    source.statements.append(node)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    source.literals.setdefault(node.value, []).append(node)
        return source


def _as_xpath(css: str) -> str:
    try:
        return css2xpath(css)
    except SelectorError:
        return ""
