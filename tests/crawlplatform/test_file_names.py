from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.file_names import MAX_NAME_BYTES, require_safe_name, safe_name

pieces = st.sampled_from(["/", "..", ".", " ", "\\", "C:", "nul", "é" * 130, "\ud800", "\n"])
paths = st.lists(pieces | st.text("a%\0\u202e😀", max_size=4), max_size=25).map("".join)


@given(paths)
def test_any_path_becomes_one_that_stays_in_its_folder_and_is_accepted(path):
    name = safe_name(path)

    for parsed in (PurePosixPath(name), PureWindowsPath(name)):
        assert not parsed.anchor
        assert list(parsed.parts) == name.split("/")
    assert not any(
        part.endswith((".", " ")) or len(part.encode()) > 255 for part in name.split("/")
    )
    assert len(name.encode()) <= MAX_NAME_BYTES
    assert require_safe_name(name) == name


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("full/Résumé 50%.pdf", "full/Résumé 50%.pdf"),
        ("/etc//passwd", "etc/passwd"),
        ("feeds/12:00.csv", "feeds/12%3A00.csv"),
        ("a/NUL.txt", "a/%4EUL.txt"),
        ("console.txt", "console.txt"),
    ],
)
def test_only_what_is_unsafe_is_changed(path, name):
    assert safe_name(path) == name


def test_long_names_stay_distinct_and_keep_their_extension():
    first, second = (safe_name(f"{start}{'x' * 300}.pdf") for start in "ab")

    assert first != second
    assert first.endswith(".pdf")


def test_an_unsafe_name_is_refused():
    with pytest.raises(ValueError, match="not a safe name"):
        require_safe_name("../x")
