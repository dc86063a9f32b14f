import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from crawlplatform.attempt.stats import MAX_BYTES, snapshot
from crawlplatform.masking import mask_job_secrets
from crawlplatform.protocol import MAX_STATS, FinalReport


def test_values_become_json():
    stats = {
        "start_time": datetime(2027, 1, 1, tzinfo=UTC),
        "waited": timedelta(seconds=90),
        "price": Decimal("1.5"),
        "ratio": float("nan"),
        "by_shop": {"a": 1},
        "ids": [1, 2],
        7: True,
    }

    assert snapshot(stats) == {
        "start_time": "2027-01-01T00:00:00+00:00",
        "waited": 90.0,
        "price": 1.5,
        "ratio": None,
        "by_shop/a": 1,
        "ids": "[1, 2]",
        "7": True,
    }


def test_secrets_are_masked_in_names_and_values():
    stats = {
        "proxies/http://user:hunter2@proxy.test": 3,
        "last": "got https://a.test/?api_key=hunter2 from http://u:hunter2@b.test",
        "login": {"session_token": "hunter2"},
        "accounts": [{"password": "hunter2"}],
        "note": "x" * 195 + "the-jobs-secret",
        "tokens_used": 5,
    }
    mask_job_secrets.set_secrets(["the-jobs-secret"])
    try:
        kept = snapshot(stats)
    finally:
        mask_job_secrets.set_secrets([])

    assert "hunter2" not in json.dumps(kept)
    assert kept["note"].endswith("x***")
    assert (kept["proxies/http://***@proxy.test"], kept["tokens_used"]) == (3, 5)


def test_scrapys_own_stats_survive_a_stat_for_each_url():
    kept = snapshot({f"seen_{number}": 1 for number in range(2000)} | {"finish_reason": "finished"})

    assert len(kept) == MAX_STATS
    assert (kept["finish_reason"], kept["crawl/stats_omitted"]) == ("finished", 2002 - MAX_STATS)


def test_long_texts_are_bounded_in_total():
    kept = snapshot(dict.fromkeys(range(100), "😀" * 1000))

    assert len(json.dumps(kept)) < MAX_BYTES + 100


text = st.text("a/ \0\ud800😀", max_size=5)
scalars = st.none() | st.integers() | st.floats() | st.decimals() | st.binary() | text
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=4
)


@settings(max_examples=30)
@given(st.dictionaries(text | st.integers(), values, max_size=4))
def test_any_stats_can_be_reported(stats):
    FinalReport.model_validate_json(FinalReport(stats=snapshot(stats)).model_dump_json())
