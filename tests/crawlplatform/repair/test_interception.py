"""Finds and replaces a project's selectors, in a process of its own since that changes parsel."""

import json
import sys
from textwrap import dedent

from tests.support.checkouts import write
from tests.support.cluster import run

SPIDER = """\
from itemloaders import ItemLoader
from scrapy.linkextractors import LinkExtractor
from shop.rules import FIELDS
LINKS = LinkExtractor(restrict_css="p.links")
def text(node, css):
    return node.css(css + "::text").get()
def scrape(response):
    loader = ItemLoader(item={}, selector=response.selector)
    loader.add_xpath(
        "loaded",
        "//b/text()",
    )
    return [
        response.css("b::text").get(),
        response.css("b::text").get(),
        text(response, "i"),
        response.css(FIELDS["name"]).get(),
        response.css("".join(["e", "m::text"])).get(),
        loader.get_output_value("loaded"),
        [link.text for link in LINKS.extract_links(response)],
        response.xpath("//b[$n]/text()", n=1).get(),
    ]
"""
PROGRAM = """
    import json, sys
    from pathlib import Path
    from scrapy.http import HtmlResponse
    from crawlplatform.protocol import Replacement
    from crawlplatform.repair.interception import replace_selectors
    sys.path.insert(0, str(Path.cwd()))
    from shop.spider import scrape

    seen, new = [], [Replacement(**each) for each in json.loads(sys.argv[1])]
    replace_selectors(Path.cwd(), new, None if new else lambda query, _: seen.append(vars(query)))
    page = "<b>b</b><i>i</i><u>u</u><em>em</em><s>new</s><p class=links><a href=/1>old</a></p>"
    page += "<nav><a href=/2>new</a></nav>"
    values = scrape(HtmlResponse("http://shop.example/", body=page, encoding="utf-8"))
    print(json.dumps([seen, values]))
"""


def scrape(folder, replacements=()):
    write(folder, {"shop/spider.py": SPIDER, "shop/rules.py": 'FIELDS = {"name": "u::text"}\n'})
    done = run(sys.executable, "-c", dedent(PROGRAM), json.dumps(replacements), cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_each_query_is_traced_to_its_literal_and_replaced_only_there(tmp_path):
    seen, values = scrape(tmp_path)

    assert [tuple(each.values()) for each in seen] == [
        ("xpath", "//b/text()", "shop/spider.py", 11),
        ("css", "b::text", "shop/spider.py", 14),
        ("css", "b::text", "shop/spider.py", 15),
        ("css", "i::text", "shop/spider.py", 16),
        ("css", "u::text", "shop/rules.py", 1),
        ("css", "em::text", "shop/spider.py", 18),
        ("css", "p.links", "shop/spider.py", 4),
    ]
    assert values == ["b", "b", "i", "u", "em", ["b"], ["old"], "b"]

    new = ["//s/text()", None, "s::text", "s::text", "s::text", "s::text", "nav"]
    replacements = [
        query | {"old": query["text"], "new": text} for query, text in zip(seen, new, strict=True)
    ]
    _, values = scrape(tmp_path, replacements)

    assert values == ["b", "new", "new", "new", "new", ["new"], ["new"], "b"]
