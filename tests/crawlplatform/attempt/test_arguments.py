import sys
from pathlib import Path

import pytest
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.spiders import CrawlSpider

from crawlplatform.attempt.arguments import ArgumentError, SpiderArguments


class Plain(CrawlSpider):
    name = "plain"
    pages = 10
    PAGE_SIZE = 20

    async def start(self):
        yield {"category": self.category, "tag": getattr(self, "tag", None), "items": "1"}


class Options(Spider):
    name = "options"

    def __init__(self, start="", *args, **kwargs):
        self.year = kwargs.pop("year", None) or kwargs["month"] if "day" in kwargs else None
        super().__init__(*args, **kwargs)


class Query(Spider):
    name = "query"

    def __init__(self, city="", **kwargs):
        self.query = dict(kwargs)


class Numbered(Spider):
    name = "numbered"
    url1 = ""

    async def start(self):
        yield {"urls": [getattr(self, f"url{number}") for number in range(9)]}


class Strict(Spider):
    name = "strict"

    def __init__(self, city, pages="1"):
        self.pages = int(pages)


class Forwards(Strict):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class Factory(Strict):
    @classmethod
    def from_crawler(cls, crawler, token="", **kwargs):
        return super().from_crawler(crawler, **kwargs)


def check(spider, *names, egg=Path("/nonexistent"), **settings):
    return SpiderArguments(spider, dict.fromkeys(names, "1")).check(Settings(settings), egg)


def create(spider, **given):
    arguments = SpiderArguments(spider, given)
    try:
        return spider.from_crawler(Crawler(spider), **arguments.with_job_id("j"))
    except Exception as error:
        arguments.raise_if_to_blame(error)
        raise


@pytest.mark.parametrize(
    ("spider", "names"),
    [
        (Plain, ["category", "tag", "pages", "start_urls", "http_user", "_private"]),
        (Options, ["start", "year", "month", "day"]),
        (Query, ["colour"]),
        (Numbered, ["colour"]),
        (Factory, ["token", "city"]),
    ],
)
def test_an_argument_that_the_spider_may_read_passes_in_silence(spider, names):
    assert check(spider, *names) == []


@pytest.mark.parametrize(
    ("spider", "name", "words"),
    [
        (Plain, "categroy", "'category'? Its arguments are: category, pages, tag."),
        (Plain, "TAG", "did you mean 'tag'?"),
        (Options, "yaer", "'year'? Its arguments are: start, day, month, year."),
        (Factory, "tokens", "'token'? Its arguments are: city, pages, token."),
    ],
)
def test_a_near_miss_is_an_error(spider, name, words):
    with pytest.raises(ArgumentError) as error:
        check(spider, name)

    assert words in str(error.value)


@pytest.mark.parametrize(
    ("spider", "names"),
    [(Plain, ["items"]), (Plain, ["page", "pages"]), (Query, ["citys"]), (Numbered, ["url_1"])],
)
def test_any_other_unused_argument_is_only_a_warning(spider, names):
    [warning] = check(spider, *names)

    assert warning.startswith(f"The argument {names[0]!r} seems to have no effect")


def test_a_pipeline_or_a_feed_may_be_what_reads_an_argument(tmp_path):
    (tmp_path / "pipelines.py").write_text("spider.tags, getattr(self.crawler.spider, 'page', 1)")

    assert check(Plain, "tags", "page", egg=tmp_path) == []
    assert check(Plain, "tags", FEEDS={"%(tags)s.csv": {}}) == []


@pytest.mark.parametrize(
    ("spider", "given", "message"),
    [
        (Strict, {"city": "a", "x": "1"}, "strict has no argument 'x'. Its arguments are: city, p"),
        (Forwards, {"city": "a", "x": "1"}, "has no argument 'x'"),
        (Strict, {}, "strict needs a value for 'city'"),
        (Strict, {"city": "a", "pages": "ten"}, "refused the value of 'pages'"),
    ],
)
def test_arguments_that_the_constructor_refuses_are_blamed(spider, given, message):
    with pytest.raises(ArgumentError, match=message):
        create(spider, **given)


def test_a_constructors_own_bug_is_not_blamed_on_the_arguments():
    class Buggy(Spider):
        name = "buggy"

        def __init__(self, city):
            Path(__file__).read_text(city=city)

    with pytest.raises(TypeError):
        create(Buggy, city="a")


def test_only_a_spider_that_accepts_the_job_id_gets_it():
    assert create(Plain)._job == "j"
    assert not hasattr(create(Forwards, city="a"), "_job")


def test_annotations_are_not_evaluated():
    # Before Python 3.14, only this import allows a name that exists only for type checkers.
    future = "from __future__ import annotations\n" if sys.version_info < (3, 14) else ""
    source = f"""{future}
class Typed(Spider):
    name = "typed"
    def __init__(self, city: OnlyForTypeCheckers = "", **kwargs: Absent): super().__init__(**kwargs)
    @classmethod
    def from_crawler(cls, crawler: Crawler, **kwargs) -> Self: return cls(**kwargs)
"""
    exec(source, namespace := {"Spider": Spider, "__name__": __name__})

    assert check(namespace["Typed"], "city", "other") == []
    assert create(namespace["Typed"], city="a")._job == "j"
