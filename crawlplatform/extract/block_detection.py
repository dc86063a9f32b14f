"""Detects a block page, a CAPTCHA, or a page that is empty until its JavaScript has run.

All three have few words and few links. Checking that first is cheap for a real page, and keeps an
article about CAPTCHAs from being mistaken for one.
"""

import re
from enum import Enum

from lxml import etree, html

from crawlplatform.extract.document import has_costly_tree
from crawlplatform.extract.size import has_more_tags

MAX_BYTES = 8 * 2**20  # an application may have all of its script in its page
MAX_TAGS = 100_000  # any less-than sign counts, also in a script
MAX_LINKS = 40
MAX_WORDS = 150
FEW_WORDS = 25


class PageProblem(Enum):
    """Why a response is not the page that was asked for. The value appears in messages."""

    NEEDS_JAVASCRIPT = "the page is empty without JavaScript"
    MISSING_CONTENT = "the page lacks what the spider expects"
    FORBIDDEN = "HTTP 403"
    BLOCK_PAGE = "a block page"
    CAPTCHA = "a CAPTCHA"


# The stats crawl/climbs/NAME count escalations under these names.
STAT_NAMES = {
    PageProblem.NEEDS_JAVASCRIPT: "shell",
    PageProblem.MISSING_CONTENT: "miss",
    PageProblem.FORBIDDEN: "refusal",
    PageProblem.BLOCK_PAGE: "wall",
    PageProblem.CAPTCHA: "captcha",
}


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


BLOCK_WORDS = _any_of(
    r"checking (your browser|if the site connection is secure)",
    r"enable javascript and cookies to continue",
    r"pardon our interruption",
    r"incapsula incident id",
    r"the requested url was rejected",
    r"(you have|you've|your (ip|request|access)( address)? (has|have)) been blocked",
)
BLOCK_MARKUP = _any_of(r"_cf_chl_opt", r"_Incapsula_Resource\?SWUDNSAI", r"window\.gokuProps")
CAPTCHA_MARKUP = _any_of(r"captcha", r"cf-turnstile")
CAPTCHA_WIDGET = _any_of(
    r"<(div|form|iframe|img)\b[^<>]{0,500}(captcha|cf-turnstile)", r"captcha-delivery\.com"
)
# These are two patterns because a search is ten times as fast if it starts with literal text.
EMPTY_ROOT_MARKUP = [
    re.compile(start + rb"[^<>]{0,200}>\s*(Loading|</)")
    for start in (rb"""id=["']?(root|app|__next|__nuxt)\b""", rb"<app-root")
]
CAPTCHA_WORDS = _any_of(
    r"are you (a )?(robot|human)",
    r"you('re| are) (not a (ro)?bot|(a )?human)",
    r"unusual traffic",
    r"(enter|type) the characters",
    r"(complete|solve) (the|this) (captcha|security check)",
    r"press (&|and) hold",
)
ERROR_WORDS = _any_of(r"\bloading\b", r"went wrong", r"\berror\b", r"failed to", r"try again")
ENABLE_JAVASCRIPT = _any_of(
    r"(enable|requires?|needs?|turn on) javascript", r"javascript is (required|disabled)"
)

TEXT = etree.XPath(
    "//body/descendant::text()[not(parent::script or parent::style or ancestor::template)]",
    smart_strings=False,
)
PROSE = etree.XPath(
    "//body//text()[not(ancestor::script or ancestor::style or ancestor::template or ancestor::a"
    " or ancestor::noscript or ancestor::nav or ancestor::header or ancestor::footer)]"
)
SCRIPTS = etree.XPath("//script[not(@type) or @type='module' or contains(@type, 'javascript')]")
FORM_FIELDS = etree.XPath(
    "//textarea[not(contains(@name, 'captcha'))] | //input[@type='password' or @type='email']"
)
EMPTY = "[not(*) and (not(normalize-space()) or starts-with(normalize-space(), 'Loading'))]"
EMPTY_ROOTS = etree.XPath(
    f"(//app-root | //*[@id='root' or @id='app' or @id='__next' or @id='__nuxt']){EMPTY}"
)
EMPTY_CONTAINERS = etree.XPath(
    f"(//div | //main | //section | //ul | //ol | //table | //tbody)[@id]{EMPTY}"
)


def detect_problem(status: int, body: bytes, *, rendered: bool = False) -> PageProblem | None:
    """Pass an empty body for a response that is not HTML."""
    from_status = PageProblem.FORBIDDEN if status == 403 else None
    if len(body) > MAX_BYTES:
        return from_status
    has_empty_root = status == 200 and any(pattern.search(body) for pattern in EMPTY_ROOT_MARKUP)
    if status in (404, 410, 429) or (body.count(b"<a ") > MAX_LINKS and not has_empty_root):
        return from_status
    if (page := _parse_if_small(body)) is None:
        return from_status
    words = " ".join(TEXT(page)).split(maxsplit=MAX_WORDS)
    if len(words) <= MAX_WORDS and (block := _find_block(status, page, " ".join(words), body)):
        return block
    empty = _is_still_empty(page) if rendered else _needs_javascript(page, words, body)
    return PageProblem.NEEDS_JAVASCRIPT if status == 200 and empty else from_status


def visible_text(body: bytes) -> list[str]:
    """Return the words of a page. One that is too large to parse is a single word."""
    if (page := _parse_if_small(body)) is None:
        return [body.decode("latin-1")] if body.strip() else []
    return " ".join(TEXT(page)).split()


def _parse_if_small(body: bytes) -> html.HtmlElement | None:
    """A page with very many tags or attributes is a real page, and its tree would be costly."""
    if len(body) > MAX_BYTES or has_more_tags(body, MAX_TAGS) or has_costly_tree(body):
        return None
    try:
        return html.document_fromstring(body)
    except etree.ParserError:
        return None


def _find_block(status: int, page: html.HtmlElement, text: str, body: bytes) -> PageProblem | None:
    markup = body.decode("latin-1")
    if BLOCK_MARKUP.search(markup) or BLOCK_WORDS.search(text):
        return PageProblem.BLOCK_PAGE
    has_widget = status in (403, 405, 503) and CAPTCHA_WIDGET.search(markup)
    has_prompt = CAPTCHA_WORDS.search(text) and CAPTCHA_MARKUP.search(markup)
    # A login or contact form may have a CAPTCHA, and is still the page that was asked for.
    return PageProblem.CAPTCHA if (has_widget or has_prompt) and not FORM_FIELDS(page) else None


def _needs_javascript(page: html.HtmlElement, words: list[str], body: bytes) -> bool:
    if not SCRIPTS(page):
        return False
    if EMPTY_ROOTS(page):
        return len(" ".join(PROSE(page)).split(maxsplit=MAX_WORDS)) <= MAX_WORDS
    if len(words) < 5 and page.find(".//a") is None and page.find(".//img") is None:
        return True
    if len(words) >= FEW_WORDS:
        return False
    writes = b"document.write(" in body
    return bool(writes or EMPTY_CONTAINERS(page) or ENABLE_JAVASCRIPT.search(" ".join(words)))


def _is_still_empty(page: html.HtmlElement) -> bool:
    prose = " ".join(PROSE(page)).split(maxsplit=FEW_WORDS)
    has_error = len(prose) < FEW_WORDS and ERROR_WORDS.search(" ".join(prose))
    return bool(SCRIPTS(page)) and bool(not prose or has_error or EMPTY_ROOTS(page))
