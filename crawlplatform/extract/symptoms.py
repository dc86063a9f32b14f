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
WALL_MARKUP = _any_of(r"_cf_chl_opt", r"_Incapsula_Resource\?SWUDNSAI", r"awsWafCookieDomainList")
CAPTCHA_MARKUP = _any_of(r"captcha", r"cf-turnstile")
CAPTCHA_WORDS = _any_of(
    r"are you (a )?(robot|human)",
    r"you('re| are) (not a (ro)?bot|(a )?human)",
    r"unusual traffic",
    r"(enter|type) the characters",
    r"(complete|solve) (the|this) (captcha|security check)",
    r"press (&|and) hold",
)
PLEA = _any_of(
    r"(enable|requires?|needs?|turn on) javascript", r"javascript is (required|disabled)"
)

TEXT = etree.XPath("//body//text()[not(ancestor::script or ancestor::style or ancestor::template)]")
SCRIPTS = etree.XPath("//script[not(@type) or @type='module' or contains(@type, 'javascript')]")
FORM_FIELDS = etree.XPath(
    "//textarea[not(contains(@name, 'captcha'))] | //input[@type='password' or @type='email']"
)
EMPTY = "[not(*) and (not(normalize-space()) or starts-with(normalize-space(), 'Loading'))]"
MOUNTS = etree.XPath(
    f"(//app-root | //*[@id='root' or @id='app' or @id='__next' or @id='__nuxt']){EMPTY}"
)
SLOTS = etree.XPath(f"(//div | //main | //section | //ul | //ol | //table | //tbody)[@id]{EMPTY}")


def symptom_of(status: int, body: bytes) -> Symptom | None:
    """The body is HTML, or is left empty."""
    plain = Symptom.REFUSAL if status == 403 else None
    if status in (404, 410, 429) or body.count(b"<a ") > MOST_LINKS:
        return plain
    try:
        page = html.document_fromstring(body)
    except etree.ParserError:
        return plain
    words = " ".join(TEXT(page)).split()
    if len(words) > MOST_WORDS:
        return plain
    text, markup = " ".join(words), body.decode("latin-1")
    if WALL_MARKUP.search(markup) or WALL_WORDS.search(text):
        return Symptom.WALL
    # A login or contact form may have a CAPTCHA too, and is still the page that was asked for.
    asks = status in (403, 405, 503) or CAPTCHA_WORDS.search(text)
    if asks and CAPTCHA_MARKUP.search(markup) and not FORM_FIELDS(page):
        return Symptom.CAPTCHA
    return Symptom.SHELL if status == 200 and _is_shell(page, text, len(words)) else plain


def _is_shell(page: html.HtmlElement, text: str, words: int) -> bool:
    if not SCRIPTS(page):
        return False
    if MOUNTS(page):
        return True
    bare = words < 5 and page.find(".//a") is None and page.find(".//img") is None
    return bare or (words < FEW_WORDS and bool(SLOTS(page) or PLEA.search(text)))
