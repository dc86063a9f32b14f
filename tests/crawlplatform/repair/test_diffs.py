import ast
import codecs
import random
import subprocess

import pytest

from crawlplatform.protocol import Replacement
from crawlplatform.repair.diffs import make_diff
from crawlplatform.repair.sources import Sources
from tests.support.checkouts import git

SOURCE = 'price = page.css(".old")  # €\nname = "€", page.css(\'.old\')\nlast = 1\n'


def patched(folder, source, *changes):
    """Return the file once git has applied the diff, and whether each change was in that."""
    (file := folder / "shop" / "spider.py").parent.mkdir(parents=True)
    file.write_bytes(source)
    replacements = [
        Replacement(language="css", old=old, new=new, file="shop/spider.py", line=line)
        for old, new, line in changes
    ]
    diff, included = make_diff(Sources(folder), replacements)
    if diff:
        subprocess.run(["git", "apply"], input=diff.encode(), cwd=folder, check=True)
    return file.read_bytes(), included


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["plain", "CRLF", "BOM", "no final newline"],
)
def test_git_applies_the_diff_to_a_file_however_it_was_saved(tmp_path, save):
    result = patched(tmp_path, save(SOURCE), (".old", ".a", 1), (".old", ".b", 2))

    assert result == (save(SOURCE.replace(".old", ".a", 1).replace(".old", ".b")), [True, True])


def test_git_applies_it_to_a_project_in_a_folder_of_a_repository(tmp_path):
    git(tmp_path, "init", "-q")

    data, _ = patched(tmp_path / "crawler", SOURCE.encode(), (".old", ".new", 2))

    assert data.decode() == SOURCE.replace("'.old'", "'.new'")


@pytest.mark.parametrize(
    ("source", "old", "new", "expected"),
    [
        ('text(".a")', ".a::text", ".b::text", 'text(".b")'),
        ('text(".a")', ".a::text", ".b::attr(title)", None),
        ('css("div "\n    ".a")', "div .a", ".b", 'css(".b")'),
        ('css(f"{outer}.a")', ".a", ".b", None),
        ('css(".a")', ".a", None, None),
        ('css(name + ".c")', ".a", ".b", None),
    ],
)
def test_only_a_whole_literal_is_changed(tmp_path, source, old, new, expected):
    result = patched(tmp_path, f"{source}\n".encode(), (old, new, 1))

    assert result == (f"{expected or source}\n".encode(), [bool(expected)])


def test_a_file_that_is_not_utf8_is_left_out(tmp_path):
    source = '# coding: latin-1\ncss(".a")  # é\n'.encode("latin-1")

    assert patched(tmp_path, source, (".a", ".b", 2)) == (source, [False])


@pytest.mark.parametrize("seed", range(25))
def test_no_text_becomes_code(tmp_path, seed):
    pick = random.Random(seed)
    pieces = ['"', "'", "\\", "\n", "\r", "\x1b", "\u2028", "{x}", '"""', ");import os;(", "é", "#"]
    new = "".join(pick.choices(pieces, k=6))
    literal = pick.choice(['".a"', "'.a'", 'r".a"', '""".a"""'])

    data, included = patched(tmp_path, f"css({literal})\n".encode(), (".a", new, 1))

    assert included == [True]
    assert ast.dump(ast.parse(data)) == ast.dump(ast.parse(f"css({new!r})"))
    assert data.decode().removesuffix("\n").isprintable()
