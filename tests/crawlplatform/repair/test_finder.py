import random

import pytest
from parsel import Selector

from crawlplatform.protocol import Language
from crawlplatform.repair.finder import PagePair, find_broken
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Query
from crawlplatform.repair.search import GONE, MAX_LIST_LENGTH
from tests.support.redesigns import CHANGES, Score, product_trials

URL = "https://shop.example/list"
NAMES = ["Copper kettle", "Oak table", "Linen towel", "Steel pan", "Glass vase", "Wool rug"]


def as_query(text):
    is_xpath = text.startswith(("/", "./", "@", "normalize-space"))
    return Query(Language.XPATH if is_xpath else Language.CSS, text)


def broken(pages, *selectors, inside=(), **replacements):
    """Run the selectors on each old page, and those ``inside`` on the first one's matches."""
    pairs = []
    for before, after in pages:
        old, new = Page(URL, f"<body>{before}"), Page(URL, f"<body>{after}")
        calls = [(as_query(each), old.root) for each in selectors]
        cards = as_query(selectors[0]).run(old.root).elements
        calls += [(as_query(each), card) for card in cards for each in inside]
        pairs.append(PagePair(old, new, calls))
    return {each.query.text: each for each in find_broken(pairs, **replacements)}


def repaired(pages, *selectors, **options):
    return {old: each.new for old, each in broken(pages, *selectors, **options).items()}


def cards(template, prices):
    return "".join(
        template.format(name=name, price=price, id=at)
        for at, (name, price) in enumerate(zip(NAMES, prices, strict=False))
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("p.by", ".author"),
        ("p.by::text", ".author::text"),
        ("p.by ::text", ".author ::text"),
        ("p.by::attr(title)", ".author::attr(data-role)"),
        ('//p[@class="by"]', '//*[@class="author"]'),
        ('//p[@class="by"]/text()', '//*[@class="author"]/text()'),
        ('//p[@class="by"]//text()', '//*[@class="author"]//text()'),
        ('//p[@class="by"]/@title', '//*[@class="author"]/@data-role'),
        ('normalize-space(//p[@class="by"])', 'normalize-space(//*[@class="author"])'),
    ],
)
def test_a_replacement_keeps_the_language_and_the_kind_of_result(old, new):
    before = '<p class="by" title="Editor">Ann Lee</p><p>Other</p>'
    after = '<div>Other</div><div class="author" data-role="Editor">Ann Lee</div>'

    assert repaired([(before, after)], old) == {old: new}


@pytest.mark.parametrize(
    ("element", "expected"),
    [
        ('<span class="mt-4 css-1a2b3c maker" itemprop="brand">{}</span>', "[itemprop=brand]"),
        ('<span class="mt-4 css-1a2b3c maker">{}</span>', ".maker"),
        ('<span class="css-1a2b3c" id="maker">{}</span>', "#maker"),
        ('<span class="Card_maker__x7Kq2">{}</span>', "[class*=Card_maker]"),
        ('<div class="maker">By <a class="css-1a2b3c">{}</a></div>', ".maker a"),
        ("<table><tr><th>Maker</th><td>{}</td></tr></table>", 'th:contains("Maker") + td'),
    ],
)
def test_the_selector_is_the_one_that_a_person_would_write(element, expected):
    others = "<span>Kettle</span><a>Home</a><table><tr><th>Size</th><td>Large</td></tr></table>"

    found = repaired([('<b class="b">Acme</b>', others + element.format("Acme"))], "b.b")

    assert found == {"b.b": expected}


def test_a_container_and_its_fields_are_repaired_although_items_and_prices_have_changed():
    old = '<li class="p"><a href="/{id}">{name}</a><b class="cost">${price}</b></li>'
    new = '<div class="tile"><h3><a href="/{id}">{name}</a></h3><i class="now">${price}</i></div>'
    after = new.format(name="Clay jug", price=7, id=9) + cards(new, [10, 21, 30, 40, 55])

    found = broken(
        [(cards(old, [10, 20, 30, 40, 50, 60]), after)],
        "li.p",
        inside=["a::attr(href)", "./b/text()"],
    )

    assert {old: each.new for old, each in found.items()} == {
        "li.p": ".tile",
        "./b/text()": './/*[@class="now"]/text()',
    }
    assert found["./b/text()"].samples == [("$10", "$10"), ("$20", "$21"), ("$30", "$30")]


def test_a_list_is_found_by_its_reworded_entries_and_not_by_its_neighbours():
    steps = ["Melt the butter in a heavy pan", "Add the flour and stir well", "Bake for an hour"]
    reworded = [steps[0] + " slowly", steps[1], steps[2], "Serve it while warm"]
    before = "<ol class='steps'>" + "".join(f"<li>{each}</li>" for each in steps)
    after = "<ul><li>Home</li></ul><ol id='method'>" + "".join(f"<li>{s}</li>" for s in reworded)

    assert repaired([(before, after)], ".steps li") == {".steps li": "#method li"}


def test_the_next_link_is_told_from_the_link_to_page_two():
    before = '<a href="?p=2">2</a><a class="next" href="?p=2">Next</a>'
    after = f'<a class="number" href="?p=2">2</a><a class="onward" href="{URL}?p=2">Next</a>'

    found = repaired([(before, after)], "a.next::attr(href)")

    assert found == {"a.next::attr(href)": ".onward::attr(href)"}


@pytest.mark.parametrize(
    "look_alike",
    [
        '<del class="a">$20.00</del>',
        '<span class="a" style="text-decoration: line-through">$20.00</span>',
        '<span class="price-was">$20.00</span>',
        'RRP: <span class="a">$20.00</span>',
        '<span class="a">$20.00</span> per kg',
        '<span class="unit-price">$20.00</span>',
        '<span class="a">$20.00</span><span class="b">$15.00</span>',
        '<span class="a">$20.00</span><span class="b"><sup>$</sup>15.00</span>',
        '<div class="related-items"><span class="a">$20.00</span></div>',
    ],
)
def test_a_look_alike_is_never_proposed(look_alike):
    before = '<h1>Kettle</h1><b class="price">$20.00</b><p>In stock</p>'

    [found] = broken([(before, f"<h1>Kettle</h1><p>Sold out</p>{look_alike}")], ".price").values()

    assert found.new is None
    assert "looks like" in found.why_not


def test_the_current_price_wins_although_the_former_one_equals_the_old_value_more_often():
    old = '<li class="p">{name}<b class="price">${price}</b></li>'
    plain = '<li class="p">{name}<p><span class="now">${price}</span></p></li>'
    on_sale = '<li class="p">{}<p><del>${}</del><span class="now">$5</span></p></li>'
    after = cards(plain, [10, 20, 30, 40]) + on_sale.format(NAMES[4], 50)

    found = repaired([(cards(old, [10, 20, 30, 40, 50]), after)], "li.p", inside=[".price::text"])

    assert found == {".price::text": ".now::text"}


def test_a_former_price_whose_sale_has_ended_is_not_given_the_current_one():
    before = '<span class="x">$20</span><span class="price">$15</span>'

    assert repaired([(before, '<span class="price">$20</span>')], ".price", ".x") == {".x": None}


def test_equal_numbers_are_declined_on_one_page_and_told_apart_on_several():
    def pages(*numbers):
        old = '<b class="n">{}</b>'
        new = '<p>Stock</p><i class="left">{}</i><p>Sold</p><i class="right">{}</i><p>End</p>'
        return [(old.format(first), new.format(first, second)) for first, second in numbers]

    [on_one] = broken(pages((7, 7)), "b.n").values()

    assert (on_one.new, "more than one place" in on_one.why_not) == (None, True)
    assert repaired(pages((7, 7), (3, 1), (9, 2)), "b.n") == {"b.n": ".left"}


def test_a_value_that_is_gone_gets_no_selector():
    before, after = '<p class="by">Ann Lee</p>', '<p class="x">By Ann Lee</p><p>Bo Chan</p>'

    [found] = broken([(before, after)], ".by").values()

    assert (found.new, found.why_not) == (None, GONE)


PROSE = "Melt the butter slowly in a heavy pan, and do not let it brown."
MORE = "Then stir in the flour, and cook it for two minutes or a little longer."


@pytest.mark.parametrize(
    ("selector", "before", "after"),
    [
        (
            ".a::text",
            "<p class=a>2 cups of plain flour</p>",
            "<p class=b><b>2</b> cups of plain flour",
        ),
        (
            ".a",
            f"<p class=a>{PROSE} {MORE} {PROSE[::-1]}",
            f"<p class=b>{PROSE} {MORE}<hr>x<h2>{'y' * 300}</h2><p>{PROSE[::-1]}",
        ),
        (".a", f"<p class=a>{PROSE} {MORE}</p>", f"<p class=b>{PROSE} Then stir in…</p>"),
        (
            ".a",
            "<i class=a>Salt</i><i class=a>Oil</i><i class=a>Rum</i>",
            "<b class=b>Salt</b><b class=b>Oil</b><u>Rum</u>",
        ),
        (
            ".a",
            "<i class=a>2 cups of flour</i><i class=a>1 pint of milk</i>",
            "<p><b>2</b> <b class=b>cups of flour</b><b>1</b><b class=b>pint of milk</b>",
        ),
        (".a", "<h1 class=a>Chocolate cake, part 1</h1>", "<h1>Chocolate cake, part 2</h1>"),
        (".a::attr(href)", "<a class=a href=/recipe/2>More</a>", "<a href=/privacy>More</a>"),
        (".a", "<p class=a>Soups</p>", "<nav><a class=b>Soups</a><a>Cakes</a></nav>"),
        (".a", "<p class=a>Ann Lee</p>", "<template><p class=b>Ann Lee</p></template>"),
        ("//p/text()[2]", "<p>Ann Lee<br>London</p>", "<div class=b>Ann Lee<br>London</div>"),
        ("p::text, p::attr(title)", "<p title=x>Ann Lee</p>", "<div class=b title=x>Ann Lee</div>"),
    ],
    ids=[
        "inline",
        "split",
        "teaser",
        "part of a list",
        "fragments",
        "other part",
        "other link",
        "menu",
        "template",
        "second text",
        "union",
    ],
)
def test_a_part_of_a_value_or_a_copy_of_it_elsewhere_is_not_proposed(selector, before, after):
    assert repaired([(before, after)], selector) == {selector: None}


def test_a_list_that_is_longer_than_what_is_compared_may_gain_entries():
    entries = [
        f"Entry {number:x} of the list" for number in range(4096, 4096 + MAX_LIST_LENGTH + 9)
    ]
    before = "".join(f"<i class=old>{each}</i>" for each in entries)
    after = "".join(f"<b class=new>{each}</b>" for each in ["A first one", *entries])

    assert repaired([(before, after)], ".old") == {".old": ".new"}


def test_a_fixed_text_does_not_replace_a_field_that_mostly_has_that_value():
    pages = [
        (f"<p class=st>{old}</p>", f"<label class=opt>In stock</label><p class=now>{new}</p>")
        for old, new in [*[("In stock", "Available")] * 4, ("Sold out", "Unavailable")]
    ]

    assert repaired(pages, ".st::text") == {".st::text": None}


def test_a_link_whose_address_has_changed_is_still_read_from_its_address():
    pages = [('<a class=n href="/p/2">Next</a>', '<li><a class=next href="?page=2">Next</a></li>')]

    found = repaired(pages, ".n::attr(href)", ".n")

    assert found == {".n::attr(href)": ".next::attr(href)", ".n": ".next"}


def test_an_id_that_is_made_from_the_heading_is_avoided():
    pages = [("<b>Fish stew</b>", "<h1>Site</h1><h2 id=fish-stew class=css-1a2b3c>Fish stew</h2>")]

    assert repaired(pages, "b::text") == {"b::text": "h2::text"}


def test_a_query_that_holds_or_never_matched_or_matches_now_and_then_is_not_broken():
    badge = '<h1>Kettle</h1><i class="new">New</i>'
    pages = [(badge, badge), (badge, badge), (badge, "<h1>Kettle</h1>")]

    assert repaired(pages, "h1", ".absent", ".new") == {}


def test_pages_that_still_have_the_old_markup_keep_the_old_selector_too():
    old, new = '<p class="by">{}</p>', '<div class="author">{}</div>'
    pages = [(old.format(name), new.format(name)) for name in NAMES[:3]]

    found = repaired([*pages, (old.format("Rug"), old.format("Rug"))], ".by::text")

    assert found == {".by::text": ".by::text, .author::text"}


def test_a_replacement_that_breaks_in_its_turn_is_replaced():
    in_use = {as_query(".first"): ".second"}
    pages = [('<p class="second">Ann Lee</p>', '<p class="third">Ann Lee</p>')]

    assert repaired(pages, ".first", before=in_use, after=in_use) == {".first": ".third"}


@pytest.mark.parametrize("seed", range(20))
def test_odd_names_on_a_page_give_a_selector_that_parsel_reads_rightly_or_none(seed):
    pick = random.Random(seed)
    pieces = ["a", "x-y", "'", "&quot;", "\\", "]", ")", ":", " ", "é", "1", "\n", "{", "$", "*"]

    def odd():
        return "".join(pick.choices(pieces, k=3))

    def element(text):
        tag = pick.choice(["p", "o:p", "x-item", "dd"])
        return (
            f'<dt>{odd()}</dt><{tag} class="{odd()}" id="{odd()}" data-x="{odd()}">{text}</{tag}>'
        )

    after = f'<div class="{odd()}">{element("Other")}{element("Ann Lee")}<!-- c --></div>'
    found = repaired([("<b>Ann Lee</b>", after)], "b::text", "//b/text()")

    page = Selector(after)
    assert found["b::text"] is None or page.css(found["b::text"]).getall() == ["Ann Lee"]
    assert found["//b/text()"] is None or page.xpath(found["//b/text()"]).getall() == ["Ann Lee"]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("seed", range(4))
def test_a_seeded_redesign_is_never_repaired_wrongly(change, seed):
    others = cards("<li>{name} <i class='cost'>${price}.99</i></li>", [5, 31])
    page = f"""<body><nav class="menu"><a class="home">Home</a></nav><main id="product">
        <div class="head"><h1 class="title">Copper kettle</h1><p class="brand">Acme</p></div>
        <div class="buy"><p>Price</p><b class="price">$24.99</b><p>In stock</p></div></main>
        <ul class="others">{others}</ul>"""

    trials = list(product_trials(str(seed), page, {"price": ["24.99"], "brand": ["Acme"]}, change))

    may_decline = change in ("price removed", "old price struck out")
    assert {each.score for each in trials} <= {Score.RIGHT, *[Score.DECLINED] * may_decline}
    assert trials
