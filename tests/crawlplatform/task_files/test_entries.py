import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from crawlplatform.task_files.entries import read_tasks

BOTH = [("007", {"Town": "Köln"}), ("010", {"Town": "Bonn"})]


def read(content, column=""):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return list(read_tasks(file, column).entries)


def keys(content, column=""):
    return [key for key, _ in read(content, column)]


@pytest.mark.parametrize(
    "content",
    [
        "Parcel ID,Town\n007,Köln\n010,Bonn",
        "\ufeffParcel ID;Town\r\n\r\n007;Köln\r\n;\r\n010;Bonn\r\n",
        "Parcels of the county\n\nTown\tid\nKöln\t007\nBonn\t010\n".encode("utf-16"),
        "Export, December;\nkey;Town\n007;Köln\nkey;Town\n010;Bonn".encode("cp1252"),
        "\ufeffid,Town\r\n007,Köln\r\n010,Bonn".encode("utf-16-be"),
        "```csv\nid,Town\n007,Köln\n010,Bonn\n```".encode("utf-16"),
        "```csv\nid,Town\n007,Köln\n010,Bonn\n```".encode("utf-8-sig"),
        'sep=|\rAPN|Town\r="007"| Köln \r"010"|Bonn',
        '{"key": "007", "Town": "Köln"}\n\n{"Town": "Bonn", "id": "010"}\n',
        '[{"key": "007", "Town": "Köln"}, {"key": "010", "Town": "Bonn"}]',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert read(content) == BOTH


@pytest.mark.parametrize(
    ("content", "column", "found"),
    [
        ("007\n\n 010 \n# a note\n", "", ["007", "010"]),
        ("domain\nexample.com\n", "", ["example.com"]),
        (
            "https://a.com/x,y\nhttps://b.com/\nhttps://c.com/",
            "",
            ["https://a.com/x,y", "https://b.com/", "https://c.com/"],
        ),
        ("red\ngreen", "", ["red", "green"]),
        ("[Shop](https://a.com)", "", ["[Shop](https://a.com)"]),
        ("Flur\n007", "flur", ["007"]),
        ("Flur\n007", "1", ["Flur", "007"]),
        ("a,1\nb,2", "2", ["1", "2"]),
        ("a,1\nb,2", "line", ["a,1", "b,2"]),
        ("shoes\nhats\nlinks\nsocks", "", ["shoes", "hats", "links", "socks"]),
        (
            "https://a.com/short-urls\nhttps://b.com",
            "",
            ["https://a.com/short-urls", "https://b.com"],
        ),
        ("Export of parcel ids\nParcel ID\n001", "", ["001"]),
        ("Parcel #,Owner ID\n001,9", "", ["001"]),
        ("Unit,Parcel ID\n# 4,02-001", "", ["02-001"]),
        ("key\nSUM-001\nTotal Wine\nSUM-002", "", ["SUM-001", "Total Wine", "SUM-002"]),
        ("", "", []),
    ],
)
def test_a_list_has_a_task_on_each_line(content, column, found):
    assert keys(content, column) == found


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("007,Köln\n010,Bonn", "line 1: it is not clear which of the columns"),
        ("id,url\n1,a.com", "line 1: set column to whichever of these has the tasks: id, url"),
        ("Flur\n007\n010", "'Flur' may be a heading or a task"),
        ("id,a\n1,x\n,y", "line 3: it has no key under 'id'; .* set column"),
        ("id,a\n1,x\n2,y,z", "line 3: it has more cells"),
        ('id,a\n1,x\n2,"y\n3,z', "a quote is out of place"),
        ("id\n1.23457E+11", "line 2: a spreadsheet has rounded"),
        ("id,a\n1,5\nTotal,5", "line 3: 'Total' looks like a total"),
        ('{"key": 1}\n{"key": 1.5}', "line 2: its key must be text"),
        ('{"key": 1}\n{"key"', "line 2: it is not JSON"),
        ("Account,Owner ID\n1,9", "it is not clear which of the columns"),
        ("id\n1\n2\nGenerated today by hand", "line 4: .* a footer"),
        ('{"key": 1, "a": "\\ud83d"}', "half of a surrogate pair"),
        ("id\nKöln\nMünchen\n".encode() + b"\xff", "its encoding cannot be read"),
        ("x" * 3000, "up to 2,048 characters"),
        (b"\x89PNG\r\n\0\0", "not a text file"),
        (b"PK\3\4broken", "not a workbook"),
    ],
)
def test_an_ambiguous_or_broken_file_names_its_cause(content, words):
    with pytest.raises(InvalidError, match=words):
        read(content)


def test_an_excel_csv_is_recognised_by_an_accent_on_its_last_line():
    content = ("id\r\n" + "12345678\r\n" * 10_000 + "Köln-1").encode("cp1252")

    assert keys(content)[-1] == "Köln-1"


def test_a_workbook_keeps_the_zeros_that_it_shows():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (
        ["County export"],
        [],
        [None, "id", "Town"],
        [None, "007", "Köln"],
        [None, 10, "Bonn"],
    ):
        book.active.append(row)
    book.active["B5"].number_format = "000"
    book.create_sheet("Empty")
    book.save(file)

    assert read(file.getvalue()) == BOTH


@given(
    st.lists(
        st.tuples(
            st.text("0123-", min_size=1),
            st.text('ab,;"\n|', min_size=1).map(lambda text: f"x{text}x"),
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_whatever_a_csv_writer_writes_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "note"), *rows])

    assert read(text.getvalue()) == [(key, {"note": note}) for key, note in rows]
