import re
import tomllib
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import CrawlError
from scheduler.config import Config
from scheduler.policy.specs import ScheduleSpec
from scheduler.services import crawl_files, schedules
from scheduler.services.apply import apply_file
from tests.support.store_driver import START

RETAILERS = """
[defaults]
spider = "shop"
cron = "0 * * * *"
timezone = "Europe/Berlin"
spread = "10m"
args = { country = "de", filter = '{"size": 3}' }
checks = { min_items = 10 }

[schedules."prices-{shop.name}-{page}"]
matrix.shop = [{ name = "a", url = "https://a.test" }, { name = "b", url = "https://b.test" }]
matrix.page = [1, 2]
args.url = "{shop.url}/{page}?q={other}"
labels = ["{shop.name}"]
checks.max_errors = 0.1

[schedules.report]
after = "prices-a-1"
"""


def parse(text):
    return crawl_files.parse(tomllib.loads(text))


def test_a_matrix_makes_a_schedule_for_each_combination_on_top_of_the_defaults():
    found = parse(RETAILERS).schedules

    assert list(found) == ["prices-a-1", "prices-a-2", "prices-b-1", "prices-b-2", "report"]
    assert found["prices-b-2"] == ScheduleSpec(
        spider="shop",
        cron="0 * * * *",
        timezone="Europe/Berlin",
        spread="10m",
        args={"country": "de", "filter": '{"size": 3}', "url": "https://b.test/2?q={other}"},
        labels=["b"],
        checks={"min_items": 10, "max_errors": 0.1},
    )
    report = found["report"]
    assert (report.cron, report.timezone, report.spread) == (None, "UTC", None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('spread = "10m"', 'spread = "soon"', "defaults.spread: 'soon' is not a duration"),
        ("spread =", "spraed =", "defaults: unknown key 'spraed'; did you mean 'spread'?"),
        ("min_items", "min_item", "defaults.checks: unknown key 'min_item'"),
        (
            "0.1",
            "10",
            'schedules."prices-{shop.name}-{page}".checks.max_errors (as prices-a-1): 10 is',
        ),
        ("{shop.url}", "{shop.uri}", "the matrix has no {shop.uri}; did you mean {shop.url}?"),
        ("{shop.url}", "{shop}", "the matrix has no {shop}; did you mean {shop."),
        ('-{page}"]', '"]', "it makes 'prices-a', and it does so twice"),
        ("schedules.report", "schedules.prices-b-1", "and so does prices-{shop.name}-{page}"),
        ("[1, 2]", "[]", "matrix.page: give a list of values"),
        ("[1, 2]", "[[1]]", "matrix.page: a value is text, a number"),
        ("[1, 2]", str(list(range(10_001))), "the file makes over 20,000 schedules"),
        ("[defaults]", "[defaults]\nmatrix.x = [1]", "defaults.matrix: a matrix belongs in"),
        (
            'after = "prices-a-1"',
            'after = "x"\nspread = "1m"',
            "schedules.report: spread has no effect",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_once_with_the_table_that_has_it(old, new, message):
    with pytest.raises(CrawlError, match=re.escape(message)) as refusal:
        parse(RETAILERS.replace(old, new))

    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"shop"', '"shpo"', "defaults.spider: version 1 of crawlplatform has no spider"),
        ("labels", "secrets", 'schedules."prices-{shop.name}-{page}".secrets (as prices-a-1): '),
    ],
)
def test_what_the_cluster_lacks_is_named_with_its_table_too(driver, old, new, message):
    with pytest.raises(CrawlError, match=re.escape(message)):
        apply_file(
            driver.db, Config(), parse(RETAILERS.replace(old, new)), dry_run=False, prune=False
        )


@pytest.mark.usefixtures("driven_clock")
def test_a_spread_gives_each_schedule_its_own_time_however_it_is_saved(driver):
    driver.pass_time(minutes=30)
    apply_file(driver.db, Config(), file := parse(RETAILERS), dry_run=False, prune=False)
    names = [name for name in file.schedules if name != "report"]
    applied = [schedules.get(driver.db, name).next_at for name in names]
    saved = [
        schedules.save(driver.db, Config(), name, file.schedules[name]).next_at for name in names
    ]

    driver.pass_time(minutes=40)
    driver.cron()

    assert applied == saved == [driver.ticks(name)[0].planned_at for name in names]
    assert len(set(applied)) == 4
    assert {(each.hour, each.minute // 10) for each in applied} == {(1, 0)}
    following = [schedules.get(driver.db, name).next_at for name in names]
    assert following == [each + timedelta(hours=1) for each in applied]


def test_a_spread_is_even_and_never_changes_between_versions():
    spec = ScheduleSpec(spider="shop", every="1h", spread="10m")

    minutes = Counter(spec.offset(f"prices-{number}").seconds // 60 for number in range(2000))

    assert sorted(minutes) == list(range(10))
    assert min(minutes.values()) > 150
    assert spec.offset("prices") == timedelta(seconds=64)


@given(st.text(min_size=1), st.integers(0, 10**6), st.sampled_from(["1s", "10m", "3h"]))
def test_a_spread_shifts_every_time_by_the_same_offset(name, seconds, spread):
    timing = {"spider": "shop", "cron": "30 2 * * *", "timezone": "Europe/Berlin"}
    spec, now = ScheduleSpec(**timing, spread=spread), START + timedelta(seconds=seconds)

    due = spec.trigger(name).next_after(now)

    unshifted = ScheduleSpec(**timing).trigger(name).next_after(now - spec.offset(name))
    assert now < due == unshifted + spec.offset(name)
