from unittest.mock import Mock

import pytest

from crawlplatform.errors import InvalidError
from scheduler.cli import jobs

NO_SPIDER = "spider: version 1 of crawlplatform has no spider 'books'; use one of site"


@pytest.mark.parametrize(
    ("refusal", "spiders", "hint"),
    [
        (NO_SPIDER, ["books"], "\nThe project shops has that spider. Add --project shops."),
        (NO_SPIDER, ["films"], ""),
        ("workers: it should be at least 1", ["books"], ""),
    ],
)
def test_running_a_spider_of_another_project_names_that_project(
    monkeypatch, refusal, spiders, hint
):
    client = Mock()
    client.call.side_effect = InvalidError(refusal)
    client.get.return_value = {"results": [{"project": "shops", "spiders": spiders}]}
    monkeypatch.setattr(jobs, "connect", lambda folder: client)

    with pytest.raises(InvalidError) as raised:
        jobs.run("books")

    assert str(raised.value) == refusal + hint
