import pytest

from crawlplatform.rules.domain_rules import Rule, Rules
from scheduler.policy.placement import NodeCapacity, choose_node
from scheduler.policy.scaling import nodes_to_start, useful_workers
from scheduler.policy.specs import JobSpec

RULES = Rules(domains={"fast.com": Rule(rate="100/s", concurrency=50)})
SLOW, FAST = {"url": "https://www.slow.com/a"}, {"url": "https://fast.com"}


@pytest.mark.parametrize(
    ("spec", "limited", "expected"),
    [
        ({"args": SLOW}, [], 1),
        ({"args": FAST}, [], 5),
        ({"args": FAST, "engine": "browser"}, [], 16),
        ({"args": SLOW | {"other": "https://fast.com"}}, [], 16),
        ({"args": {"url": "http://[broken"}}, [], 16),
        ({}, [], 16),
        ({"args": SLOW}, [None], 1),
        ({"args": SLOW}, [False], 2),
        ({"args": SLOW}, [False, None], 2),
        ({"args": SLOW}, [False] * 10, 16),
        ({}, [False, True, None], 3),
    ],
)
def test_workers_that_would_only_wait_for_a_limit_are_not_counted(spec, limited, expected):
    assert useful_workers(JobSpec(spider="shop", **spec), 16, RULES, limited) == expected


@pytest.mark.parametrize(
    ("missing", "count", "expected"), [(9, 1, 3), (99, 1, 4), (-3, 0, 1), (0, 1, 0), (9, 7, 0)]
)
def test_nodes_start_within_the_bounds(missing, count, expected):
    assert (
        nodes_to_start(missing_slots=missing, slots_each=4, count=count, bounds=(1, 5)) == expected
    )


def test_jobs_fill_permanent_nodes_and_then_the_fullest_ephemeral_one():
    def node(name, busy):
        return NodeCapacity(name, name, frozenset(), 4, busy, is_ephemeral=name != "permanent")

    ephemeral = [node("empty", 0), node("half", 2), node("full", 4)]

    assert choose_node([*ephemeral, node("permanent", 3)], []).name == "permanent"
    assert choose_node([*ephemeral, node("permanent", 4)], []).name == "half"
