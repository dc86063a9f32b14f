"""The spider ``site`` on awkward sites, each as one task of a single ``scrapy crawl``."""

import csv
import json
import re
from contextlib import ExitStack

import pytest

from tests.support.awkward_sites import CASES, serving
from tests.support.cluster import ROOT, run

pytestmark = pytest.mark.servers

FAST = 'CRAWL_DOMAINS={"*": {"rate": "1000/s"}}'


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    with ExitStack() as stack:
        served = {name: stack.enter_context(serving(name)) for name in CASES}
        with (folder / "sites.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["URL", "Depth", "Nofollow", "Canonical", "Sitemaps"])
            writer.writeheader()
            for site, expected in served.values():
                columns = {name.title(): value for name, value in expected.args.items()}
                writer.writerow({"URL": site.url + expected.start, **columns})
        options = ["-a", f"tasks={folder}/sites.csv", "-s", FAST, "-O", folder / "out.jsonl"]
        done = run("scrapy", "crawl", "site", *options, cwd=ROOT)
        assert done.returncode == 0, done.stderr
        assert "ERROR" not in done.stderr, done.stderr
        items = list(map(json.loads, (folder / "out.jsonl").read_text().splitlines()))
        yield served, items, dict(re.findall(r"The task '(.*?)' (.*)", done.stderr))


@pytest.mark.parametrize("name", CASES)
def test_site_finds_the_pages_or_says_why_not(crawled, name):
    served, items, problems = crawled
    site, expected = served[name]

    expected.check(site, [each for each in items if each["url"].startswith(f"{site.url}/")])

    problem = problems.get(site.url + expected.start, "")
    if expected.shortfall is not None:
        assert expected.shortfall in problem
        assert bool(problem) == bool(expected.shortfall), problem
