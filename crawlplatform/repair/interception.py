"""Sees, or replaces, the queries that a project makes through parsel.

Responses, item loaders and link extractors all end in ``Selector.css`` or ``Selector.xpath``, which
are replaced for the whole process. Only a repair, and a job that runs on one, import this module.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from parsel import Selector, css2xpath

from crawlplatform.protocol import Language, Replacement
from crawlplatform.repair.queries import Element, Query
from crawlplatform.repair.sources import Sources

Observer = Callable[[Query, Element], None]


class Replacements(Mapping[Query, str]):
    """The new text of each query that has one."""

    def __init__(self, replacements: Iterable[Replacement]) -> None:
        self._new = {query_of(each): each.new for each in replacements if each.new}

    def __getitem__(self, query: Query) -> str:
        return self._new.get(query) or self._new[Query(query.language, query.text, query.file)]

    def __iter__(self) -> Any:
        return iter(self._new)

    def __len__(self) -> int:
        return len(self._new)


def query_of(replacement: Replacement) -> Query:
    return Query(replacement.language, replacement.old, replacement.file, replacement.line)


def replace_selectors(
    project: Path, replacements: Iterable[Replacement], observe: Observer | None = None
) -> None:
    """``observe`` is called with each of the project's queries, and the element searched."""
    new, sources = Replacements(replacements), Sources(project)
    old_texts = {each.text for each in new}
    old_texts |= {css2xpath(each.text) for each in new if each.language == Language.CSS}
    css_code = Selector.css.__code__

    def wrap(language: Language, original: Callable[..., Any]) -> Callable[..., Any]:
        def method(self: Selector, query: str, *args: Any, **variables: Any) -> Any:
            is_wanted = (observe or query in old_texts) and self.type == "html"
            # A replacement would ignore the variables. ``css`` calls ``xpath`` in its turn.
            if is_wanted and not (args or any(variables.values())):
                caller = inspect.currentframe().f_back  # type: ignore[union-attr]
                is_nested = caller is not None and caller.f_code is css_code
                if not is_nested and (found := sources.query(language, query, caller)):
                    if observe:
                        observe(found, self.root)
                    if text := new.get(found):
                        query = text if found.language == language else css2xpath(text)
            return original(self, query, *args, **variables)

        return method

    if new or observe:
        for language in Language:
            setattr(Selector, language, wrap(language, getattr(Selector, language)))
