import random
from datetime import UTC, datetime

import pytest

from scheduler.policy.messages import AlertEvent, compose
from scheduler.policy.watch_reports import Watcher, safe_link
from scheduler.policy.watch_rules import Watch
from scheduler.policy.watches import Matcher

DROP = Watch(field="price", drops="10%")


@pytest.mark.parametrize(
    ("rule", "firing", "quiet"),
    [
        ({"drops": "10%"}, [(100, 90), (1.1, 0.99), (5, 0), (-10, -11)], [(100, 90.01), (90, 100)]),
        ({"drops": "10%"}, [("1.299,00", "999,00"), ("$5", 4)], [(None, 1), (9, None), (9, "n/a")]),
        ({"drops": 5}, [(20, 15), ("1,005.00", "1000")], [(20, "15.01"), (6, 3)]),
        ({"drops": "$0.10"}, [(0.3, 0.2)], [(0.3, 0.21)]),
        ({"drops": 0}, [(5, 4.99)], [("$5", "5.00"), (True, False)]),
        ({"rises": "2,5 %"}, [(200, 205), (0, 1)], [(200, 204), (200, 100)]),
        ({"below": 10}, [(10, 9.99), ("12 €", "9,50 €"), (None, 9)], [(9, 8), (11, 10), (9, 11)]),
        ({"above": "1,000"}, [(1000, 1001), ("n/a", 2000)], [(1001, 1002), (2, 3), (5, None)]),
        ({"becomes": False}, [(True, False), (None, False)], [(False, True), (1, 0), (True, None)]),
        ({"becomes": "sold out"}, [("In stock", " Sold  OUT")], [("sold out", "Sold out")]),
        ({"becomes": "*OutOfStock"}, [("a", "https://schema.org/OutOfStock")], [("a", "InStock")]),
        ({"becomes": 0}, [(3, "0"), (3, 0.0)], [(True, False), ("0", "0.0"), (3, 1)]),
    ],
)
def test_a_field_rule_fires_for_these_changes_and_not_for_those(rule, firing, quiet):
    matcher = Matcher(Watch(field="offer.x", **rule))

    def fires(pair):
        return matcher.fires(*({"offer": {"x": value}} for value in pair))

    assert list(filter(fires, firing + quiet)) == firing


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"item": "new"}, ["new"]),
        ({"item": "gone"}, ["gone"]),
        ({"field": "x", "below": 2}, ["new", "changed"]),
        ({"field": "x", "becomes": 1}, ["changed"]),
        ({"field": "x", "drops": 0}, ["changed"]),
    ],
)
def test_which_rules_apply_to_new_and_gone_items(rule, expected):
    sides = {"new": (None, {"x": 1}), "changed": ({"x": 3}, {"x": 1}), "gone": ({"x": 3}, None)}

    assert [kind for kind, pair in sides.items() if Matcher(Watch(**rule)).fires(*pair)] == expected


@pytest.mark.parametrize(
    ("where", "covered"),
    [
        ({"brand": "elm"}, True),
        ({"brand": ["Oak", "Elm"], "sku": "7"}, True),
        ({"brand": "Elm", "sku": 8}, False),
        ({"brand": "El"}, False),
        ({"name": "*kettle [2l]*"}, True),
        ({"name": "*kettle?[2l]*"}, False),
        ({"tags": "sale"}, True),
        ({"absent": "*"}, False),
    ],
)
def test_where_limits_a_watch_to_some_items(where, covered):
    item = {"sku": 7, "brand": "Elm", "name": "Red Kettle [2L]", "tags": ["new", "sale"]}

    assert Matcher(Watch(item="new", where=where)).covers(item) == covered


def test_a_report_counts_each_item_once_and_shows_each_watchs_largest_moves():
    watches = [DROP, Watch(field="price", below=50), Watch(item="gone")]
    watcher = Watcher("s", [*watches, Watch(item="gone", channel="OWN")], {})
    for price in random.Random(1).sample(range(40, 95), 55):
        watcher.add([price], {"price": 100}, {"price": price})
        watcher = Watcher("s", [*watches, Watch(item="gone", channel="OWN")], watcher.dump())
    watcher.add(["x"], {"title": "Lamp"}, None)

    report = watcher.reports[""]
    assert report.title("s") == (
        "s: price fell by 10% or more for 51 items, price went below 50 for 10 items, "
        "1 item is gone"
    )
    assert report.cause().startswith("40: price 100 → 40 (-60%); Lamp (x): gone; 41: price")
    assert report.cause().endswith("43: price 100 → 43 (-57%); and 47 more.")
    assert watcher.reports["OWN"].cause() == "Lamp (x): gone."


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("https://a.example/p-1.html?x=1&y=%20#z", "https://a.example/p-1.html?x=1&y=%20#z"),
        ("http://[::1]:80/é @here](<a>", "http://[::1]:80/%C3%A9%20%40here%5D%28%3Ca%3E"),
        ("javascript:alert(1)", None),
        ("//a.example/", None),
        ("https://bank.example@a.example/", None),
        ("https://a.example/\nmore", None),
        ("https://a.example/" + "é" * 100, None),
    ],
)
def test_only_an_http_link_is_kept_and_it_cannot_act_as_markup(text, link):
    assert safe_link(text) == link


def event_for(items):
    watcher = Watcher("s", [DROP], {})
    for item in items:
        watcher.add([item["sku"], 2], {"price": "$20"}, item | {"price": "$10"})
    report = watcher.reports[""]
    return AlertEvent(
        id="alert-1",
        state="open",
        kind="watch",
        subject="s",
        title=report.title("s"),
        cause=report.cause(),
        at=datetime(2027, 1, 1, tzinfo=UTC),
        link="http://c/jobs/j",
        count=report.count,
        items=[each.item for each in report.examples],
    )


def test_a_message_has_the_values_the_name_and_the_links():
    event = event_for([{"sku": "a&b", "name": "Kettle", "url": "https://a.example/1"}])

    message = compose([event], "http://c/alerts")

    assert message.tone == "info"
    assert message.text.splitlines() == [
        "Watch at 2027-01-01 00:00:00 UTC: s: price fell by 10% or more for 1 item.",
        "- Kettle (a&b, 2): price $20 → $10 (-50%)",
        "  https://a.example/1",
        "  Chart: /data/s/item?key=a%26b&key=2",
        "All changes: http://c/jobs/j",
    ]


def test_a_failure_comes_before_a_watch_in_one_message():
    watch = event_for([{"sku": "a"}])
    failure = watch.model_copy(update={"kind": "failing", "title": "It fails", "items": []})

    message = compose([watch, failure], "")

    assert (message.title, message.tone) == ("It fails, and 1 more", "failure")


@pytest.mark.parametrize("seed", range(20))
def test_whatever_a_site_says_a_message_fits_counts_every_item_and_has_no_markup(seed):
    rng = random.Random(seed)

    def scraped():
        pieces = ["@everyone", "<!here>", "`", "](", "\n- ", "\0", "\ud800", "😀", "word " * 9]
        return "".join(rng.choices(pieces, k=rng.randrange(1, 30)))

    count = rng.randrange(1, 12)
    link = "https://a.example/"
    items = [{"sku": scraped(), "name": scraped(), "url": link + scraped()} for _ in range(count)]

    message = compose([event_for(items)], "")

    shown = sum(line.startswith("- ") for line in message.text.splitlines())
    assert shown >= 1
    assert shown == count or f"And {count - shown} more." in message.text
    assert len(message.title + message.text) < 2000
    assert not any(mark in message.title + message.text for mark in ("@", "<", "`", "]("))
