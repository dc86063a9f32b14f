import pytest

from crawlplatform.errors import InvalidError
from scheduler.dashboard import schedule_form
from scheduler.policy import documents
from scheduler.policy.specs import ScheduleSpec
from scheduler.services import crawl_files

DROP = {"field": "price", "drops": "10%"}


def parse(watch, **keys):
    table = {"spider": "shop", "every": "1h", "key": "sku", "watch": watch} | keys
    return crawl_files.parse({"schedules": {"s": table}}).schedules["s"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({}, "watch.0: give a field"),
        ({"drops": 5}, "watch.0: give a field"),
        ({"field": "price"}, "say what to watch price for: drops, rises"),
        (DROP | {"below": 5}, "both drops and below"),
        (DROP | {"item": "new"}, "item and field do not go together"),
        ({"item": "new", "becomes": False}, "item and becomes do not go together"),
        ({"item": "changed"}, "watch.0.item: it should be 'new' or 'gone'"),
        ({"field": "price", "drop": 5}, "unknown key 'drop'; did you mean 'drops'"),
        (DROP | {"drops": "10 percent"}, "drops: '10 percent' is neither a share nor an amount"),
        (DROP | {"drops": "5k"}, "neither a share nor an amount"),
        (DROP | {"drops": True}, "neither a share nor an amount"),
        (DROP | {"drops": "-10%"}, "is negative"),
        (DROP | {"drops": "110%"}, "is over 100%"),
        ({"field": "price", "below": "10%"}, "below: '10%' is not a number"),
        ({"field": "price", "above": float("nan")}, "is not a number"),
        ({"field": "stock", "becomes": ["a"]}, "becomes: give text, a number, true or false"),
        (DROP | {"where": {"brand": []}}, "where.brand: give a value, or a list of 1 to 1,000"),
        (DROP | {"where": {"offer": {"a": 1}}}, "where.offer: give text"),
        ({"field": "sku", "becomes": "a"}, "sku is in the key"),
        ({"field": "screenshot", "becomes": "a"}, "screenshot is volatile"),
    ],
)
def test_a_bad_rule_is_refused_in_one_line_that_names_the_cause(rule, words):
    with pytest.raises(InvalidError) as refusal:
        parse([rule])

    assert words in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_watch_needs_a_key_and_a_field_that_is_not_volatile():
    with pytest.raises(InvalidError, match="watch needs a key"):
        parse([DROP], key=None)
    with pytest.raises(InvalidError, match=r"offer is volatile, so changes to offer\.price"):
        parse([DROP | {"field": "offer.price"}], volatile=["offer"])
    assert parse([DROP | {"field": "offer.price"}], volatile=["offer.seen", "off"]).watch


def test_a_channels_url_is_refused_without_being_shown():
    with pytest.raises(InvalidError, match="give the name of a secret") as refusal:
        parse([DROP | {"channel": "discord://1/hunter2"}])

    assert "hunter2" not in str(refusal.value)


def test_rules_come_back_as_written_from_the_database_the_api_and_the_dashboards_form():
    rules = [
        DROP | {"where": {"brand": ["Elm", 7], "sale": True}, "channel": "PRICES"},
        {"field": "stock", "becomes": False},
        {"field": "price", "below": 0},
        {"item": "gone"},
    ]
    spec = parse(rules)

    assert spec.model_dump(mode="json")["watch"] == rules
    assert documents.load(ScheduleSpec, documents.dump(spec)) == spec
    assert schedule_form.spec_of(schedule_form.fields_of(spec)) == spec
    assert "watch" not in documents.dump(parse([]))
