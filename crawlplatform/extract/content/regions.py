"""Finds the part of a page that has its content, by removing the parts that are known not to."""

import re
from collections import Counter

from lxml.html import HtmlElement

NEVER_CONTENT = (
    *("head", "script", "style", "noscript", "template", "svg", "iframe"),
    *("button", "select", "textarea", "dialog"),
)
FRAME_ROLES = {"navigation", "banner", "contentinfo", "complementary", "search", "dialog", "menu"}
# Only these are judged by their names. A section or a heading is often named for its subject.
NAMED_TAGS = {"div", "ul", "ol", "table", "a", "p", "span", "ins", "aside"}


def _words(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])({'|'.join(words)})(?![a-z0-9])", re.IGNORECASE)


ADVERT = _words("ads?", "adsbygoogle", "advert(s|isement|ising)?", "sponsored")
FRAME = _words(
    *("nav(bar|igation|header|footer)?", "(main|top)?menu", "(sphinx)?sidebar", "breadcrumbs?"),
    *("footer", "masthead", "banner", "promo", "newsletter", "cookies?", "consent"),
    *("pager", "pagination", "headerlink", "hash-link", "skip", "sr-only", "visually-hidden"),
)
MAX_ADVERT_LENGTH = 400  # a longer element may be an article that "has-ads"
MAX_NAMED_SHARE = 0.8  # of the page's text
MIN_ENTRIES = 5  # of a listing
HIDING_STYLE = re.compile(r"display\s*:\s*none")


def remove_adverts(root: HtmlElement) -> None:
    """Many elements of one class are kept, since they are a listing, as of classified ads."""
    named = _named(root, ADVERT)
    classes = Counter(filter(None, (each.get("class") for each in named)))
    adverts = [each for each in named if classes[each.get("class")] < MIN_ENTRIES]
    _remove_short(root, adverts, MAX_ADVERT_LENGTH)


def main_region(root: HtmlElement) -> HtmlElement:
    """Return the main landmark, or else the whole page, without menus. This changes the tree."""
    for element in list(root.iter(*NEVER_CONTENT)):
        element.drop_tree()
    landmarks = root.xpath('//main | //*[@role="main"]')
    region = max(landmarks, key=_length, default=root)
    wrappers = _wrappers(region)
    for element in list(filter(_is_frame, region.iterdescendants())):
        if element not in wrappers:
            element.drop_tree()
    _remove_short(region, _named(region, FRAME), MAX_NAMED_SHARE * _length(region))
    return region


def _named(root: HtmlElement, words: re.Pattern[str]) -> list[HtmlElement]:
    return [each for each in root.iterdescendants() if _is_named(each, words)]


def _remove_short(root: HtmlElement, elements: list[HtmlElement], max_length: float) -> None:
    """A name is only a hint. A long element, or a wrapper that "has-sidebar", is the content."""
    wrappers = _wrappers(root)
    for element in elements:
        if element not in wrappers and _length(element) <= max_length:
            element.drop_tree()


def _wrappers(root: HtmlElement) -> set[HtmlElement]:
    """Return the elements around the page's heading or its landmark."""
    around = root.xpath("(.//main | .//h1 | .//*[@role='main'])/ancestor::*")
    return set(around) - set(root.xpath(".//header | .//nav"))


def _is_frame(element: HtmlElement) -> bool:
    if element.tag in ("header", "footer"):  # those of a card or a section are its content
        return next(element.iterancestors("main", "article", "section", "li"), None) is None
    if element.tag in ("nav", "aside"):
        return "footnote" not in element.get("class", "")
    is_hidden = "hidden" in element.attrib or HIDING_STYLE.search(element.get("style", ""))
    return bool(is_hidden) or element.get("role") in FRAME_ROLES


def _is_named(element: HtmlElement, words: re.Pattern[str]) -> bool:
    if element.tag not in NAMED_TAGS or "section" in (names := element.get("class", "")).split():
        return False
    return bool(words.search(f"{names} {element.get('id', '')}"))


def _length(element: HtmlElement) -> int:
    return len(element.text_content())
