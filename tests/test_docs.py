"""The links in README.md and docs/ resolve, and the manual's index leads to every page."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parent.parent
INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted(INDEX.parent.rglob("*.md"))


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Yield the anchors that GitHub gives to the page's headings."""
    seen = Counter()
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def local_links(page):
    """Yield each relative link or image as (its address, the file it leads to, its anchor)."""
    for block in parse(page):
        for token in block.children or ():
            address = token.attrGet("href") or token.attrGet("src")
            if address and not (url := urlsplit(address)).scheme:
                file = (page.parent / unquote(url.path)).resolve() if url.path else page
                yield address, file, unquote(url.fragment)


def broken_links(page):
    return [
        address
        for address, file, anchor in local_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *MANUAL], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_the_index_links_to_every_page():
    linked = {file for _, file, _ in local_links(INDEX)}
    assert set(MANUAL) - linked == {INDEX}


@pytest.mark.parametrize("folder", ["crawlplatform", "scheduler", "deploy", "benchmarks"])
def test_the_pages_that_code_and_messages_name_exist(folder):
    files = (
        each for each in (ROOT / folder).rglob("*") if each.is_file() and each.suffix != ".pyc"
    )
    named = {page for each in files for page in re.findall(rb"docs/[\w/-]+\.md", each.read_bytes())}
    assert named
    assert [page for page in named if not (ROOT / page.decode()).exists()] == []


def test_missing_files_and_headings_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# The `crawl.toml` file\n## Limits\n## Limits\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Here\n"
        "[a](#here) [b](other.md#the-crawltoml-file) [c](other.md#limits-1) [d](https://a.example)\n"
        "\n| Broken |\n|---|\n| [e](#there) [f](other.md#limits-2) [g](gone.md) ![h](gone.png) |\n"
    )
    assert broken_links(page) == ["#there", "other.md#limits-2", "gone.md", "gone.png"]
