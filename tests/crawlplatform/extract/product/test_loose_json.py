import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from crawlplatform.extract.product.loose_json import JSON_TOKEN, SCRIPT_TOKEN, STRICT, LooseJson

QUICK = settings(max_examples=60, deadline=None, database=None)
KEYS = st.sampled_from(["@type", "name", "price", "schema:sku"])
LEAVES = st.none() | st.booleans() | st.integers() | st.text(max_size=8)
OBJECTS = st.dictionaries(
    KEYS,
    st.recursive(
        LEAVES, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner), max_leaves=6
    ),
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": "x" "b": 19.90 "c": {} "d": true}', {"a": "x", "b": "19.90", "c": {}, "d": True}),
        ('{"a": "x""b": "y"}', {"a": "x", "b": "y"}),
        ('[{"a": "x"} {"a": "y"}]', [{"a": "x"}, {"a": "y"}]),
        ('{"a": "a 27" screen" "b": 007}', {"a": 'a 27" screen', "b": "007"}),
        ("{'a': 'x', b: \"y\", c: 24,50,,}", {"a": "x", "b": "y", "c": "24,50"}),
        ('{"a": {"b": "x"}', {"a": {"b": "x"}}),
        ('{"a": "x", "b": "24.5', {"a": "x", "b": None}),
        (r'{"a": "\ud83d\ude00 \x41",}', {"a": "\U0001f600 A"}),
    ],
)
def test_a_templates_errors_are_tolerated(text, value):
    assert LooseJson(JSON_TOKEN).read(text, 0) == (value, len(text))


@seed(1)
@QUICK
@given(OBJECTS, st.sampled_from([JSON_TOKEN, SCRIPT_TOKEN]))
def test_any_json_is_read_the_same_without_its_commas(value, tokens):
    text = json.dumps(value, indent=1, separators=("", ": "))

    assert LooseJson(tokens).read(text, 0)[0] == STRICT.decode(json.dumps(value))


@seed(1)
@QUICK
@given(st.text("{}[]:,\"'`\\/* \nau1", max_size=30), st.sampled_from([JSON_TOKEN, SCRIPT_TOKEN]))
def test_any_text_gives_an_object_and_moves_forward(text, tokens):
    value, end = LooseJson(tokens).read("{" + text, 0)

    assert isinstance(value, dict)
    assert 0 < end <= len(text) + 1
