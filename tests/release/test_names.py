"""Every name that a release offered is still there. The release itself is asked for its names."""

import ast
import sys
from importlib.metadata import packages_distributions, requires
from io import BytesIO
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scheduler.local.eggs import built_in_egg
from tests.release.versions import PACKAGES, TODAY

# These only pass values between the parts of one process tree, which all have the same version.
PRIVATE_SETTINGS = {
    "CRAWL_HAS_WORKER",
    "CRAWL_JOB_LIMITS",
    "CRAWL_PROCESS_TREE",
    "CRAWL_RECORDING",
    "CRAWL_SUPERVISED",
}


def test_today_is_this_working_tree():
    _, folders = TODAY.imported()
    assert folders == [(TODAY.source / name).resolve() for name in PACKAGES]


@pytest.mark.parametrize(
    ("topic", "example"),
    [
        ("commands", "crawlctl nodes drain --wait defaults to False"),
        ("python_names", "TaskSpider.requests_for takes task at 1"),
        ("spiders", "site takes depth='25'"),
        ("settings", "CRAWL_KEEP_RELEASES defaults to 10"),
        ("shared_strings", "crawl_expect"),
        ("stored_fields", "schedules.spec.checks.min_items"),
    ],
)
def test_all_that_the_release_offered_is_still_there(release, topic, example):
    offered = set(release.description[topic]) - PRIVATE_SETTINGS
    assert example in offered, "describe.py no longer finds what it looks for"
    assert sorted(offered - set(TODAY.description[topic])) == []


def test_the_frontiers_compression_dictionary_is_unchanged(release):
    (dictionary,) = release.description["compression_dictionaries"]
    assert dictionary in TODAY.description["compression_dictionaries"]


def test_protocol_messages_have_only_gained_optional_fields(release):
    def is_kept(old):
        return any(
            set(old["fields"]) <= set(new["fields"]) and old["required"] == new["required"]
            for new in TODAY.description["protocol_messages"]
        )

    messages = release.description["protocol_messages"]
    assert any(".obstacle" in message["fields"] for message in messages)
    assert [message["name"] for message in messages if not is_kept(message)] == []


def test_the_package_keeps_its_entry_points_and_extras(release):
    old, new = release.project, TODAY.project
    assert old["scripts"].items() <= new["scripts"].items()
    assert old["entry-points"]["scrapy"] == new["entry-points"]["scrapy"]
    assert old["optional-dependencies"].keys() <= new["optional-dependencies"].keys()
    assert "Usage: crawlctl" in TODAY.run_python("-m", "scheduler.cli", "--help")


def test_released_migrations_are_unchanged(release):
    folder = "scheduler/store/migrations/versions"
    files = list((release.source / folder).glob("v*.py"))
    assert files
    for file in files:
        assert (TODAY.source / folder / file.name).read_text() == file.read_text()


def test_the_libraries_that_a_released_egg_imports_are_still_dependencies(release):
    """The built-in egg carries its own runtime, but uses the node's libraries."""
    providers = packages_distributions()
    needed = {
        canonicalize_name(distribution)
        for module in imported_libraries(release.source / "crawlplatform")
        for distribution in providers.get(module, [module])
    }
    assert {"scrapy", "frostwork", "w3lib"} <= needed

    old, new = release.project, TODAY.project
    for extra in (None, *old["optional-dependencies"].keys() - {"dev"}):
        lost = (needed & installed_with(old, extra)) - installed_with(new, extra)
        assert not lost, f"with the extra {extra}"


def test_the_built_in_egg_declares_the_libraries_that_a_released_node_lacks(release):
    providers = packages_distributions()
    needed = {
        canonicalize_name(distribution)
        for module in imported_libraries(TODAY.source / "crawlplatform")
        for distribution in providers.get(module, [module])
    }
    lacking = (needed & installed_with(TODAY.project, None)) - installed_with(release.project, None)

    declared = ZipFile(BytesIO(built_in_egg())).read("EGG-INFO/requires.txt").decode().split()

    assert {Requirement(line).name for line in declared} == lacking
    assert set(declared) <= set(TODAY.project["dependencies"])


def imported_libraries(package):
    modules = set()
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {name.partition(".")[0] for name in modules} - {*sys.stdlib_module_names, package.name}


def installed_with(project, extra):
    """The project's dependencies, and theirs in turn."""
    pending = [*project["dependencies"], *project["optional-dependencies"].get(extra, ())]
    found = set()
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        if name not in found and (not requirement.marker or requirement.marker.evaluate()):
            found.add(name)
            pending += requires(name) or ()
    return found
