from unittest.mock import Mock

import pytest

from crawlplatform.errors import InvalidError
from scheduler.cli import jobs

NO_SPIDER = "spider: version 1 of crawlplatform has no spider 'books'; use one of site"


@pytest.mark.parametrize(
    ("refusal", "owners", "hint"),
    [
        (NO_SPIDER, ["shops"], "\nThe project shops has the spider books. Add --project shops."),
        (NO_SPIDER, [], ""),
        ("workers: it should be at least 1", ["shops", "crawlplatform"], ""),
    ],
)
def test_running_a_spider_of_another_project_names_that_project(monkeypatch, refusal, owners, hint):
    client = Mock()
    client.call.side_effect = InvalidError(refusal)
    projects = [{"project": name, "spiders": ["books"]} for name in owners]
    client.get.return_value = {"results": [{"project": "cinemas", "spiders": ["films"]}, *projects]}
    monkeypatch.setattr(jobs, "connect", lambda folder: client)

    with pytest.raises(InvalidError) as raised:
        jobs.run("books")

    assert str(raised.value) == refusal + hint
