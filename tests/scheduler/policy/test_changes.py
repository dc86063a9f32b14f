import pytest

from scheduler.policy.changes import diff_item
from scheduler.policy.specs import JobSpec

SPEC = JobSpec(project="shop", spider="site", key="sku")


def changed_fields(old, new):
    change = diff_item(SPEC, {"sku": "K-17"} | old, {"sku": "K-17"} | new)
    return list(change["fields"]) if change else []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"price": "2879.20"}, {"price": "2879.2"}),
        ({"price": "2879"}, {"price": "2879.00"}),
        ({"salePrice": 2879.2}, {"salePrice": "2879.20"}),
        ({"offers": [{"price": "5.0"}]}, {"offers": [{"price": "5"}]}),
        ({"cost": {"net": "5.0"}}, {"cost": {"net": "5.00"}}),
    ],
)
def test_a_price_that_is_only_written_differently_has_not_changed(old, new):
    assert changed_fields(old, new) == []


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("price", "2879.20", "2879.21"),
        ("price", "2870", "287"),
        ("price", "0", None),
        ("price", 1, True),
        ("price", "ask", "free"),
        ("price_code", "007", "7"),
        ("version", "1.10", "1.1"),
        ("offers", [{"price": "5"}], [{"price": "5"}, {"price": "5"}]),
    ],
)
def test_any_other_difference_is_a_change(name, old, new):
    assert changed_fields({name: old}, {name: new}) == [name]
