"""One use of a broken query, on the old page and on the new one."""

from collections.abc import Sequence
from dataclasses import dataclass

from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element, Output
from crawlplatform.repair.similarity import Value, squeezed


@dataclass(frozen=True, eq=False)
class Call:
    old: list[Value]
    """What the query got on the old page."""
    old_page: Page
    old_context: Element
    page: Page
    context: Element
    """The element of the new page that it now searches."""

    def texts(self, elements: Sequence[Element], output: Output) -> tuple[str, ...]:
        return tuple(squeezed(self.page.value(each, output)) for each in elements)
