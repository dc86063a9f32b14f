"""The SQL views give what the API gives. The documented queries are run as they are written."""

import re
from pathlib import Path

import pytest

from crawlplatform.protocol import Role
from scheduler.services import replays, tasks
from scheduler.store.columns import MYSQL
from tests.support.compaction import compact, expire_items
from tests.support.comparing import compare_all
from tests.support.task_worker import do_tasks
from tests.support.views import current, in_order, query, view
from tests.support.windows import LOSS, export_of, finish, products, window

pytestmark = pytest.mark.usefixtures("driven_clock")

DOCS = Path(__file__).parents[4] / "docs"


def exported(driver):
    own = (
        (each["_job"], {name: value for name, value in each.items() if name[0] != "_"})
        for each in export_of(driver)
    )
    return in_order(own)


def assert_views_agree(driver):
    assert view(driver, "crawl_items") == exported(driver) != []
    assert view(driver, "crawl_latest") == current(driver)


@pytest.mark.parametrize("key", ["sku", None])
def test_partial_failed_and_replayed_windows(driver, key):
    driver.schedule(key=key, archive=True, checks={"compare": False})
    found = [
        window(driver, products(6, "1")),
        window(driver, [*products(5, "2"), {"note": "no key"}]),
        window(driver, products(3, "3"), **LOSS),
        window(driver, []),
        window(driver, [*products(1, "4"), {"note": "new"}], **LOSS),
    ]
    replays.replay_job(driver.db, Role.ADMIN, found[1].id)
    found.append(finish(driver, [*products(5, "9"), {"note": "no key"}]))

    for job in found:
        assert_views_agree(driver)
        compact(driver, job)

    assert_views_agree(driver)
    assert len(view(driver, "crawl_latest")) == (6 if key else 2)
    windows = query(driver, "SELECT job, complete FROM crawl_windows ORDER BY as_of")
    assert windows == [(found[at].id, at in (0, 5)) for at in (0, 5, 2, 4)]
    expire_items(driver, found[1].finished_at)
    assert_views_agree(driver)


def test_a_missed_item_is_sought_no_further_back_than_the_api_seeks_it(driver):
    driver.schedule(key="sku", checks={"compare": False})
    window(driver, products(2))
    for _ in range(20):
        window(driver, products(1), **LOSS)
    assert len(view(driver, "crawl_latest")) == len(current(driver)) == 2

    window(driver, products(1), **LOSS)
    assert len(view(driver, "crawl_latest")) == len(current(driver)) == 1


def test_a_missed_item_is_not_sought_before_a_change_of_key(driver):
    shop = [{"sku": number, "url": f"u{number}"} for number in range(5)]
    driver.schedule(key="url")
    window(driver, shop)
    driver.schedule(key="sku")
    window(driver, shop, **LOSS)

    assert len(view(driver, "crawl_latest")) == len(current(driver)) == 5


def test_recovered_tasks(driver):
    driver.schedule(key="sku", tasks=list("abcdef"))
    driver.pass_time(hours=1)
    driver.cron()
    job = compact(driver, do_tasks(driver, failing="b"))
    tasks.retry_failed(driver.db, Role.ADMIN, job.id)
    do_tasks(driver)

    assert_views_agree(driver)
    assert len(view(driver, "crawl_latest")) == 6


@pytest.mark.parametrize(
    "backend", [pytest.param("postgresql", marks=pytest.mark.servers)], indirect=True
)
def test_text_that_postgresql_cannot_hold_breaks_no_query(driver):
    driver.schedule(key="sku")
    compact(driver, window(driver, [{"sku": 1, "text": "\0\0 \ud800 \\u0000 \\\0 😀"}]))

    assert query(driver, "SELECT item ->> 'text' FROM crawl_latest") == [
        ("\ufffd\ufffd \ufffd \\u0000 \\\ufffd 😀",)
    ]


def documented(driver, page):
    """Run a page's queries, with its own advice for MySQL applied."""
    queries = re.findall(r"```sql\n(SELECT.*?)```", (DOCS / page).read_text(), re.DOTALL)
    if driver.db.engine.name in MYSQL:
        queries = [
            re.sub(r"item ->> '(\w+)'", r"json_value(item, '$.\1')", each) for each in queries
        ]
    return [query(driver, each) for each in queries]


def test_the_examples_of_the_reference(driver):
    driver.schedule(key="sku")
    for price in ("$1,299.00", "$999.00", "$998.00"):
        compact(driver, window(driver, [{"sku": "P0003", "price": price}]))
    compare_all(driver)

    prices, drops = documented(driver, "reference/sql.md")

    assert prices == [("s", "$998.00")]
    assert [row[1:] for row in drops] == [("s", "P0003", 1299, 999)]


def test_the_guides_share_of_voice(driver):
    driver.schedule("shop-search", key="rank")
    for brands in ("AAABBBBBBBCC", "AAAAAAAAABCC"):
        found = [{"rank": rank, "brand": brand} for rank, brand in enumerate(brands, 1)]
        compact(driver, window(driver, found))

    [shares] = documented(driver, "guides/watch-prices.md")

    assert [row[1:] for row in shares] == [("A", 30), ("B", 70), ("A", 90), ("B", 10)]
