import csv
import io
import json
import tempfile

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from pyarrow.parquet import ParquetFile

from crawlplatform.attempt.encoding import encode_item
from scheduler.export import json_lines, parquet, spool, spreadsheet, table


def lines(*items):
    return [encode_item(item).decode().removesuffix("\n") for item in items]


def source(*items):
    return lambda: ([line] for line in lines(*items))


def as_csv(*items):
    text = b"".join(spreadsheet.write(source(*items))).decode()
    return list(csv.reader(io.StringIO(text, newline="")))


def as_parquet(*items):
    return ParquetFile(io.BytesIO(b"".join(parquet.write(source(*items)))))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1+1", "-2+3", "@SUM(A1)", "\t=1", "\r1", " \n=1", "\uff1d1"]
)
def test_scraped_text_never_becomes_a_formula_in_a_cell_or_a_heading(text):
    assert as_csv({"=a": text}) == [["'=a"], [f"'{text}"]]


def test_a_csv_has_every_field_and_shows_odd_values():
    first = {"price": "-1.10", "change": -2, "tags": ["é", {"a": None}], "stock": True}

    assert as_csv(first, {"late": 'a,"b"\n\0\ud800'}, "text") == [
        ["price", "change", "tags", "stock", "late", "value"],
        ["-1.10", "-2", '["é", {"a": null}]', "true", "", ""],
        ["", "", "", "", 'a,"b"\n\\u0000\\ud800', ""],
        ["", "", "", "", "", "text"],
    ]


def test_fields_beyond_the_last_column_are_kept_together(monkeypatch):
    monkeypatch.setattr(table, "MAX_COLUMNS", 1)

    assert as_csv({"a": 1}, {"b": 2, "c": 3}) == [
        ["a", "_rest"],
        ["1", ""],
        ["", '{"b": 2, "c": 3}'],
    ]


@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        ([None, True], "bool", None),
        ([1, 2**60], "int64", None),
        ([1, 2.5], "double", None),
        ([None, None], "string", None),
        ([2**60 + 1, 0.5], "string", [str(2**60 + 1), "0.5"]),
        ([2**70, "=1"], "string", [str(2**70), "=1"]),
        ([{"a": [1]}, "\0\ud800"], "string", ['{"a": [1]}', "\\u0000\\ud800"]),
    ],
)
def test_a_parquet_column_has_the_narrowest_type_that_loses_nothing(values, kind, read):
    column = as_parquet(*({"x": value} for value in values)).read()["x"]

    assert (column.type, column.to_pylist()) == (kind, read or values)


def test_parquet_is_sent_a_row_group_at_a_time(monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_BYTES", 100)
    items = [{"number": number, "text": "x" * 60} for number in range(10)]

    # The file's first bytes, five row groups and its footer
    assert sum(map(bool, parquet.write(source(*items)))) == 7
    assert as_parquet(*items).read().to_pylist() == items


def test_no_items_make_an_empty_file():
    assert (as_csv(), as_parquet().read().num_rows) == ([], 0)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
items = st.lists(st.dictionaries(st.sampled_from("abc"), scalars | st.lists(scalars), min_size=1))


@given(items)
def test_every_item_becomes_one_row(items):
    assert len(as_csv(*items)[1:]) == as_parquet(*items).read().num_rows == len(items)


odd_text = st.text('a1e.-=+@ ,"\t\r\n\0é\ufeff\uff1d😀', max_size=4) | st.just("\ud800")
odd_values = st.recursive(
    scalars | odd_text | st.integers(-(2**64), 2**64) | st.sampled_from([2**53 + 1, -(2**63)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(odd_text, inner, max_size=2),
    max_leaves=4,
) | st.just([1, "\0", 2])
odd_items = st.dictionaries(st.sampled_from("abc"), odd_values, min_size=1)


def plain_text(value):
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()


@seed(1)
@given(st.lists(st.lists(odd_items, max_size=4), max_size=3))
def test_files_have_what_the_standard_library_gives_a_cell_at_a_time(batches):
    def cell(value):
        text = "" if value is None else plain_text(value)
        return "'" * spreadsheet._is_formula(text) + text

    stored = [lines(*batch) for batch in batches]
    items = [json.loads(line) for batch in stored for line in batch]
    names = list(dict.fromkeys(name for item in items for name in item))
    rows = [names, *([cell(item.get(name)) for name in names] for item in items)] if items else []
    csv.writer(expected := io.StringIO()).writerows(rows)

    assert b"".join(spreadsheet.write(lambda: stored)).decode() == expected.getvalue()
    found = ParquetFile(io.BytesIO(b"".join(parquet.write(lambda: stored)))).read()
    for name in names:
        values = [item.get(name) for item in items]
        if found[name].type == "string":
            values = [None if value is None else plain_text(value) for value in values]
        assert found[name].to_pylist() == values


@pytest.mark.parametrize("write", [spreadsheet.write, parquet.write])
@pytest.mark.parametrize("trouble", [None, "limit", "disk"])
def test_items_are_read_again_only_if_there_is_no_room_for_them(
    monkeypatch, tmp_path, write, trouble
):
    reads = []

    def batches():
        reads.append(1)
        return [lines({"a": 1}), [], lines({"a": 1.5, "b": [1], "\n": 2}), lines({"c": 2**70})]

    expected = b"".join(write(batches))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 50)
    monkeypatch.setattr(spool, "MAX_BYTES", 70 if trouble == "limit" else 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("gone" if trouble == "disk" else "")))
    reads.clear()

    assert b"".join(write(batches)) == expected
    assert len(reads) == (2 if trouble else 1)


def test_fields_are_prepended_to_any_item():
    extended = json_lines.prepend_fields(lines({}, {"a": 1}, [2]), _job="j")

    assert list(map(json.loads, extended)) == [
        {"_job": "j"},
        {"_job": "j", "a": 1},
        {"_job": "j", "value": [2]},
    ]


@pytest.mark.parametrize("write", [spreadsheet.write, parquet.write])
def test_no_chunk_takes_more_than_one_batch_to_make(write):
    """The server can stop an export, or serve another caller, only between two chunks."""
    steps = []

    def batches():
        for number in range(5):
            steps.append("batch")
            yield [json.dumps({"number": number})]

    for _ in write(batches):
        steps.append("chunk")

    assert steps.count("batch") == 5
    assert "batch batch" not in " ".join(steps)
