"""Decides which tests share an xdist worker, and in what order they start."""

import pytest

from tests.support.cluster import ROOT

SERVERS = ("postgresql", "mariadb")
# `make test` runs every store test on SQLite, but on PostgreSQL and MariaDB only these, which cover
# what differs between databases. The others run on those two in `make test-long`.
ON_EVERY_DATABASE = (
    "tests/scheduler/store/cluster/",
    "tests/scheduler/store/test_copying.py",
    "tests/scheduler/store/test_database.py",
    "tests/scheduler/store/test_migrations.py",
)


def mark_long(items):
    for item in items:
        if _backend(item) in SERVERS and not _file(item).startswith(ON_EVERY_DATABASE):
            item.add_marker(pytest.mark.long)


def group_and_sort(items):
    """Give each test a group for `--dist loadgroup`, and put the slowest groups first.

    End-to-end tests mostly wait, so they start early, beside groups that mostly compute. Files
    that start no server go last, where they keep every worker busy until the end.
    """
    uses_servers = {_file(item) for item in items if item.get_closest_marker("servers")}

    def order(item):
        if group := _shared_group(item):
            return 0, group
        if _file(item).startswith("tests/end_to_end/"):
            return 1, ""
        return 2 if _file(item) in uses_servers else 3, ""

    for item in items:
        item.add_marker(pytest.mark.xdist_group(_shared_group(item) or _file(item)))
    items.sort(key=order)


def _shared_group(item):
    """Name the costly session fixture that the test needs, so that only one worker sets it up."""
    if _file(item).startswith("tests/scheduler/") and _backend(item) in SERVERS:
        return _backend(item)
    return None


def _backend(item):
    return item.callspec.params.get("backend") if hasattr(item, "callspec") else None


def _file(item):
    return item.path.relative_to(ROOT).as_posix()
