import random

import pytest

from scheduler.packing.checkout import Checkout
from scheduler.packing.selection import select
from tests.support.checkouts import git, project, write

CODE = {"shop/__init__.py", "shop/settings.py", "shop/spiders.py"}


def shipped(folder, **patterns):
    return set(select(Checkout.read(folder, **patterns)).files) - CODE


def test_data_files_and_folders_without_an_init_are_shipped(tmp_path):
    wanted = {"words.txt", "shop/data/cities é.csv", "helpers/clean.py", "shop/build/steps.py"}

    assert shipped(project(tmp_path, dict.fromkeys(wanted, ""))) == wanted


@pytest.mark.parametrize(
    "files",
    [
        [".env", "shop/.token", ".scrapy/httpcache/page"],
        ["shop/__pycache__/settings.cpython-311.pyc", "shop/old.pyc"],
        ["build/lib/shop/settings.py", "project.egg-info/PKG-INFO", "dist/a.whl", "1.egg"],
        ["env/pyvenv.cfg", "env/lib/site.py", "conda/conda-meta/history", "conda/bin/python"],
        ["state/secret.key", "state/crawl.db", "node/node-id", "node/logs/a.log"],
        ["crawl.toml", "scrapinghub.yml"],
    ],
)
def test_what_is_not_the_projects_source_is_left_out(tmp_path, files):
    assert shipped(project(tmp_path, dict.fromkeys(files, ""))) == set()


def test_gitignore_applies_without_a_repository(tmp_path):
    files = {".gitignore": "\ufeff*.json\r\n!keep.json\r\n", "out.json": "", "shop/keep.json": ""}

    assert shipped(project(tmp_path, files)) == {"shop/keep.json"}


def test_a_tracked_file_is_shipped_whatever_the_rules_say(tmp_path):
    root = project(tmp_path / "crawler", {"data/zip.csv": "", "data/out.csv": "", "note": ""})
    git(tmp_path, "init", "-q")
    write(tmp_path, {".gitignore": "data/", ".git/info/exclude": "note"})
    git(tmp_path, "add", "--force", "crawler/data/zip.csv")

    assert shipped(root) == {"data/zip.csv"}


def test_a_project_that_an_outer_repository_ignores_is_shipped_whole(tmp_path):
    git(write(tmp_path, {".gitignore": "*"}), "init", "-q")

    assert shipped(project(tmp_path / "work", {"words.txt": ""})) == {"words.txt"}


def test_include_and_exclude_overrule_the_rest(tmp_path):
    names = [".env", "private/key.pem", "private/notes", "tests/page.html", "docs/a.md"]
    root = project(tmp_path, dict.fromkeys(names, "") | {".gitignore": "private/"})
    with (root / "scrapy.cfg").open("a") as file:
        file.write("exclude =\n  /docs/\n")

    assert shipped(root, include=[".env", "*.pem"], exclude=["tests"]) == {
        ".env",
        "private/key.pem",
    }
    assert shipped(root, include=["private/"], exclude=["tests"]) == set(names[1:3])


def test_links_are_followed_unless_they_are_broken_or_circular(tmp_path):
    root = project(write(tmp_path, {"common/rates.csv": ""}) / "crawler")
    for name, target in {"common": "../common", "gone": "nowhere", "shop/up": ".."}.items():
        (root / name).symlink_to(target)

    assert shipped(root) == {"common/rates.csv"}


def test_empty_and_ignored_folders_are_listed_so_that_a_spider_can_write_there(tmp_path):
    root = project(tmp_path, {"output/.gitkeep": "", "logs/old/a.log": "", ".gitignore": "logs"})

    assert select(Checkout.read(root)).folders == ["logs/", "output/", "shop/"]


@pytest.mark.parametrize("seed", range(8))
def test_the_files_are_those_that_git_does_not_ignore(tmp_path, seed):
    pick = random.Random(seed)
    folders = ["", "a/", "b/", "a/b/", "b/a/", "a/b/c/"]
    names = [folder + name for folder in folders for name in ("x.csv", "y.txt", "x y")]
    words = ["*", "**", "a", "b", "c", "x.csv", "*.txt", "x*", "?.csv", "[xy].*"]

    def rule():
        path = pick.choice(["{}", "{}", "{}/{}", "**/{}", "{}/**"]).format(
            *pick.choices(words, k=2)
        )
        return pick.choice(["", "", "!"]) + pick.choice(["", "/"]) + path + pick.choice(["", "/"])

    rules = {f"{each}.gitignore": "\n".join(rule() for _ in "123") for each in folders[:3]}
    root = write(tmp_path, dict.fromkeys([*names, "scrapy.cfg"], "") | rules)
    without_repository = shipped(root)
    git(root, "init", "-q")

    def not_ignored():
        listed = git(root, "ls-files", "--cached", "--others", "--exclude-standard")
        return set(listed.splitlines()) & set(names)

    assert without_repository == shipped(root) == not_ignored()
    git(root, "add", "--force", *pick.sample(names, 2))
    assert shipped(root) == not_ignored()
