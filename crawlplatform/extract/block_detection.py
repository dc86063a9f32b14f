"""Tells a page from what is served in its place: an empty shell, a block page or a CAPTCHA.

All three have few words and few links, which keeps the check cheap for a real page, and keeps an
article about CAPTCHAs from being taken for one.
"""

import re
from enum import Enum

from lxml import etree, html

MOST_LINKS = 40
MOST_WORDS = 150
FEW_WORDS = 25


class Symptom(Enum):
    SHELL = "the page is empty without JavaScript"
    MISS = "the page lacks what the spider expects"
    REFUSAL = "HTTP 403"
    WALL = "a block page"
    CAPTCHA = "a CAPTCHA"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


WALL_WORDS = _any_of(
    r"checking (your browser|if the site connection is secure)",
    r"enable javascript and cookies to continue",
    r"pardon our interruption",
    r"incapsula incident id",
    r"the requested url was rejected",
    r"(you have|you've|your (ip|request|access)( address)? (has|have)) been blocked",
)
WALL_MARKUP = _any_of(r"_cf_chl_opt", r"_Incapsula_Resource\?SWUDNSAI", r"window\.gokuProps")
CAPTCHA_MARKUP = _any_of(r"captcha", r"cf-turnstile")
CAPTCHA_WIDGET = _any_of(
    r"<(div|form|iframe|img)\b[^<>]{0,500}(captcha|cf-turnstile)", r"captcha-delivery\.com"
)
# Apart, since a search is ten times as fast for a pattern that begins with plain text.
EMPTY_MOUNTS = [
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
EXCUSE = _any_of(r"\bloading\b", r"went wrong", r"\berror\b", r"failed to", r"try again")
PLEA = _any_of(
    r"(enable|requires?|needs?|turn on) javascript", r"javascript is (required|disabled)"
)

TEXT = etree.XPath("//body//text()[not(ancestor::script or ancestor::style or ancestor::template)]")
PROSE = etree.XPath(
    "//body//text()[not(ancestor::script or ancestor::style or ancestor::template or ancestor::a"
    " or ancestor::noscript or ancestor::nav or ancestor::header or ancestor::footer)]"
)
SCRIPTS = etree.XPath("//script[not(@type) or @type='module' or contains(@type, 'javascript')]")
FORM_FIELDS = etree.XPath(
    "//textarea[not(contains(@name, 'captcha'))] | //input[@type='password' or @type='email']"
)
EMPTY = "[not(*) and (not(normalize-space()) or starts-with(normalize-space(), 'Loading'))]"
MOUNTS = etree.XPath(
    f"(//app-root | //*[@id='root' or @id='app' or @id='__next' or @id='__nuxt']){EMPTY}"
)
SLOTS = etree.XPath(f"(//div | //main | //section | //ul | //ol | //table | //tbody)[@id]{EMPTY}")


def symptom_of(status: int, body: bytes, *, rendered: bool = False) -> Symptom | None:
    """The body is HTML, or is left empty."""
    plain = Symptom.REFUSAL if status == 403 else None
    mounts = status == 200 and any(pattern.search(body) for pattern in EMPTY_MOUNTS)
    if status in (404, 410, 429) or (body.count(b"<a ") > MOST_LINKS and not mounts):
        return plain
    try:
        page = html.document_fromstring(body)
    except etree.ParserError:
        return plain
    words = " ".join(TEXT(page)).split()
    if len(words) <= MOST_WORDS and (block := _block(status, page, " ".join(words), body)):
        return block
    empty = _is_still_empty(page) if rendered else _is_shell(page, words, body)
    return Symptom.SHELL if status == 200 and empty else plain


def visible_text(body: bytes) -> list[str]:
    try:
        return " ".join(TEXT(html.document_fromstring(body))).split()
    except etree.ParserError:
        return []


def _block(status: int, page: html.HtmlElement, text: str, body: bytes) -> Symptom | None:
    markup = body.decode("latin-1")
    if WALL_MARKUP.search(markup) or WALL_WORDS.search(text):
        return Symptom.WALL
    shown = status in (403, 405, 503) and CAPTCHA_WIDGET.search(markup)
    asked = CAPTCHA_WORDS.search(text) and CAPTCHA_MARKUP.search(markup)
    # A login or contact form may have one too, and is still the page that was asked for.
    return Symptom.CAPTCHA if (shown or asked) and not FORM_FIELDS(page) else None


def _is_shell(page: html.HtmlElement, words: list[str], body: bytes) -> bool:
    if not SCRIPTS(page):
        return False
    if MOUNTS(page):
        return len(" ".join(PROSE(page)).split()) <= MOST_WORDS
    if len(words) < 5 and page.find(".//a") is None and page.find(".//img") is None:
        return True
    writes = b"document.write(" in body
    return len(words) < FEW_WORDS and bool(writes or SLOTS(page) or PLEA.search(" ".join(words)))


def _is_still_empty(page: html.HtmlElement) -> bool:
    prose = " ".join(PROSE(page)).split()
    excuse = len(prose) < FEW_WORDS and EXCUSE.search(" ".join(prose))
    return bool(SCRIPTS(page)) and bool(not prose or excuse or MOUNTS(page))
