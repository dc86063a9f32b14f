from scheduler.cli.changes import _history_rows


def test_history_has_one_row_for_a_price_however_it_was_written():
    items = [{"price": "2879.20"}, {"price": "2879.2"}, None, {"price": "2879.2"}, {"price": "9"}]
    snapshots = [
        {"as_of": "2026-01-01T00:00:00Z", "complete": True, "item": each} for each in items
    ]

    rows = [row[2:] for row in _history_rows(snapshots, ["price"])]

    assert rows == [(2, "2879.20"), (1, "(absent)"), (1, "2879.2"), (1, "9")]
