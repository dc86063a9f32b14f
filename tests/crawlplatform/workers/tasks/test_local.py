import logging

import pytest
from scrapy.crawler import Crawler

from crawlplatform import TaskSpider
from crawlplatform.errors import InvalidError
from crawlplatform.protocol import TaskExchange
from crawlplatform.workers.tasks.local import LocalTasks


def keys(path, encoding=""):
    reply = LocalTasks(str(path), "", encoding).exchange_tasks(TaskExchange(want=10))
    return [order.key for order in reply.orders]


def test_the_log_says_which_encoding_was_taken(tmp_path, caplog):
    (path := tmp_path / "goods.txt").write_bytes("чайник".encode("cp1251"))
    with caplog.at_level(logging.INFO):
        assert keys(path) == ["чайник"]
    assert f"Reading tasks from {path} as windows-1251" in caplog.messages


def test_a_stated_encoding_is_used(tmp_path):
    (path := tmp_path / "towns.txt").write_bytes("Rīga".encode("cp1257"))
    assert keys(path, "cp1257") == ["Rīga"]


def test_an_error_names_the_file(tmp_path):
    with pytest.raises(InvalidError, match=r"towns\.txt cannot be read: No such file"):
        keys(tmp_path / "towns.txt")
    (path := tmp_path / "towns.txt").write_bytes("Rīga".encode("cp1257"))
    with pytest.raises(InvalidError, match=r"towns\.txt: line 1: it is not utf-8"):
        keys(path, "utf-8")


@pytest.mark.parametrize(("arguments", "taken"), [({}, ""), ({"encoding": "cp1251"}, "cp1251")])
def test_only_the_argument_names_the_encoding_of_the_tasks(arguments, taken):
    class Shop(TaskSpider):
        name = "shop"
        encoding = "the encoding of the shop's pages"

    spider = Shop.from_crawler(Crawler(Shop), tasks="goods.txt", **arguments)
    assert spider.tasks_encoding == taken
