import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.attempt.encoding import encode_item
from scheduler.policy import volatile
from scheduler.policy.changes import without_volatile

NAMES = st.sampled_from(["a", "b", "a.b", "b.a", "screenshot"])
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.just(volatile.MARK),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


def test_only_the_named_fields_are_taken_out():
    line = '{"at":1.5,"offer":{"at":1.5,"seen":["é",null]},"note":"\\"at\\":1.5"}'

    stable, _, values = volatile.split(line, ["offer.seen", "at"])

    assert stable == '{"at":null,"offer":{"at":1.5,"seen":null},"note":"\\"at\\":1.5"}'
    assert values == ["1.5", '["é",null]']


@pytest.mark.parametrize("line", ['{"at": 1}', '{"at":1.50}', '{"at":1,"at":2}', '["at"]', "at"])
def test_a_line_that_would_come_back_differently_stays_whole(line):
    assert volatile.split(line, ["at"]) == (line, "", ())


def test_what_the_key_depends_on_stays():
    names = volatile.removable(["offer", "id.at", "ids", "sku"], ["offer.id", "id", "sku"])

    assert names == ["ids", "screenshot"]


@given(st.dictionaries(NAMES, VALUES), st.lists(NAMES, max_size=3))
def test_any_item_comes_back_exactly_and_keeps_its_other_fields(item, names):
    line = encode_item(item).decode().removesuffix("\n")

    found = volatile.split(line, names := volatile.removable(names, []))

    assert volatile.join(*found) == line
    assert without_volatile(json.loads(found.stable), names) == without_volatile(
        json.loads(line), names
    )
