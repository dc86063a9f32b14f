"""Redesigns pages in seeded ways, and scores the selectors that a repair finds for them."""

import hashlib
import random
import re
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from lxml import etree
from parsel import Selector
from price_parser import Price

from crawlplatform.protocol import Language
from crawlplatform.repair.finder import PagePair, find_broken
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Query

URL = "https://shop.example/page"
HIDDEN = "ancestor-or-self::*[self::head or self::script or self::style or self::noscript]"
FORMER = re.compile(r"old|was|strike|regular|compare|original|before", re.IGNORECASE)


class Score(StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    DECLINED = "declined"


@dataclass
class Trial:
    name: str
    old: str
    new: str | None
    why_not: str
    score: Score


def texts(html, css):
    """What parsel gives for a selector, without white space."""
    return ["".join(each.xpath("string()").get().split()) for each in Selector(html).css(css)]


def trials(name, before, after, selectors, expected):
    """Repair the selectors of one page, and score those fields that ``expected`` has."""
    old, new = Page(URL, before), Page(URL, after)
    queries = {field: Query(Language.CSS, css, field) for field, css in selectors.items()}
    pair = PagePair(old, new, [(query, old.root) for query in queries.values()])
    found = {each.query.file: each for each in find_broken([pair])}
    for field, values in expected.items():
        css, why_not = (found[field].new, found[field].why_not) if field in found else (None, "")
        is_right = css and texts(after, css) == ["".join(each.split()) for each in values]
        score = Score.RIGHT if is_right else Score.WRONG if css else Score.DECLINED
        yield Trial(f"{name} {field}", selectors[field], css, why_not, score)


def real_trials(name, before, after, fields, state):
    expected = {field: each["after"] for field, each in fields.items() if each["state"] == state}
    selectors = {field: each["css"] for field, each in fields.items()}
    return trials(name, before, after, selectors, expected) if expected else ()


def product_trials(name, html, truth, change):
    """Break a product page's selectors for its name, price, brand and SKU."""
    root = Selector(html).root
    targets = {field: each for field, each in _targets(root, truth).items() if each is not None}
    selectors = {field: css for field in targets if (css := _selector(root, targets[field]))}
    before = _html(root)
    CHANGES[change](root, random.Random(name), targets)
    after = _html(root)
    expected = {
        field: [_text(targets[field])] if targets[field].getparent() is not None else []
        for field, css in selectors.items()
        if not texts(after, css) and (field == "price" or "price" not in change)
    }
    return trials(name, before, after, selectors, expected) if expected else ()


def rename(root, pick, targets=None):
    """Give every class and id another name that still has its words."""
    prefix = pick.choice(["pdp", "ui", "shop", "c"])
    _rename(root, lambda name: f"{prefix}-{name.replace('_', '-')}")


def generate_names(root, pick, targets=None):
    """Replace every name by a hash, and drop the microdata, as a move to CSS-in-JS does."""
    salt = pick.randbytes(4)
    _rename(root, lambda name: "css-" + hashlib.sha256(salt + name.encode()).hexdigest()[:6])
    etree.strip_attributes(root, "itemprop", "itemscope", "itemtype")


def add_wrappers(root, pick, targets=None):
    rename(root, pick)
    for each in list(root.iter("div", "span", "p", "h1", "ul", "a", "article")):
        if pick.random() < 0.3:
            wrapper = each.makeelement("span", {"class": pick.choice(["box", "slot", "cell"])})
            each.addprevious(wrapper)
            wrapper.tail, each.tail = each.tail, None
            wrapper.append(each)


def move_blocks(root, pick, targets=None):
    rename(root, pick)
    for parent in list(root.iter("body", "main", "div", "section", "article")):
        children = list(parent)
        if pick.random() < 0.5:
            parent[:] = pick.sample(children, len(children))


def change_price(root, pick, targets):
    rename(root, pick)
    if "price" in targets:
        for each in _showing(root, _amount(targets["price"])):
            _lower(each)


def start_sale(root, pick, targets):
    """The old price stays, struck out by a tag, a class, or a style sheet alone."""
    rename(root, pick)
    if (price := targets.get("price")) is not None:
        tag, name = pick.choice([("del", "amount"), ("span", "price-was"), ("span", "x9")])
        former = price.makeelement(tag, {"class": name})
        former.text = _text(price)
        for each in _showing(root, _amount(price)):
            _lower(each)
        price.addprevious(former)


def remove_price(root, pick, targets):
    """The product can no longer be bought, and another one has its price. No answer is right."""
    rename(root, pick)
    if (price := targets.get("price")) is not None:
        related = etree.SubElement(root.find("body"), "aside", {"class": "related-products"})
        etree.SubElement(related, "span", {"class": "amount"}).text = _text(price)
        for each in _showing(root, _amount(price)):
            if each.getparent() is not related:
                each.getparent().remove(each)


CHANGES = {
    "classes renamed": rename,
    "names generated": generate_names,
    "wrappers added": add_wrappers,
    "blocks moved": move_blocks,
    "price changed": change_price,
    "old price struck out": start_sale,
    "price removed": remove_price,
}


def _rename(root, new_name):
    for each in root.iter("*"):
        for attribute in filter(each.get, ("class", "id")):
            each.set(attribute, " ".join(map(new_name, each.get(attribute).split())))


def _targets(root, truth):
    named = (each for each in root.iter("*") if each.tag == "h1" or not len(each))
    shown = [each for each in named if _text(each) and not each.xpath(HIDDEN)]
    prices = (each for text in truth.get("price", []) for each in _showing(root, Decimal(text)))
    current = (
        each
        for each in prices
        if not each.xpath("ancestor-or-self::del | ancestor-or-self::s")
        and not FORMER.search(each.get("class", "") + each.getparent().get("class", ""))
    )
    found = {"name": next((each for each in shown if each.tag == "h1"), None)}
    for field in ("brand", "sku"):
        named = (each for each in shown if _text(each) in truth.get(field, []) and not len(each))
        found[field] = next(named, None)
    return found | {"price": next(current, None)}


def _showing(root, amount):
    """The innermost elements of the body that show an amount and little else."""
    found = [
        each
        for each in root.iter("*")
        if len(each) < 6
        and len(_text(each)) <= 16
        and _amount(each) == amount
        and not each.xpath(HIDDEN)
    ]
    return [each for each in found if not any(inner in found for inner in each.iterdescendants())]


def _lower(element):
    """Change the first digit, wherever in the element that is."""
    for node in element.iter("*"):
        if node.text and re.search(r"\d", node.text):
            node.text = re.sub(r"\d", lambda d: str(max(int(d[0]) - 1, 0)), node.text, count=1)
            return


def _selector(root, element):
    """A selector of classes or ids that matches only this element, as a person might write it."""

    def steps(each):
        names = [f"#{each.get('id', '')}", *(f".{c}" for c in each.get("class", "").split())]
        return [name for name in names if re.fullmatch(r"[#.][A-Za-z][\w-]*", name, re.ASCII)]

    own = [element.tag + step for step in steps(element)]
    ancestors = [step for each in list(element.iterancestors())[:3] for step in steps(each)]
    nested = (f"{outer} {inner}" for outer in ancestors for inner in (*own, element.tag))
    page = Selector(root=root, type="html")
    return next((c for c in (*own, *nested) if [e.root for e in page.css(c)] == [element]), None)


def _text(element):
    return " ".join(etree.tostring(element, method="text", encoding=str, with_tail=False).split())


def _amount(element):
    """A text such as "20 years of us" is not a price."""
    is_wordy = re.search(r"[^\W\d]{4}", text := _text(element))
    return None if is_wordy else Price.fromstring(text).amount


def _html(root):
    return etree.tostring(root, method="html", encoding=str)
