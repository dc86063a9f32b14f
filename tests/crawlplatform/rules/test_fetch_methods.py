from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.rules.fetch_methods import EscalationPath, FetchMethod, LearnedMethod

COSTS = {"http": 0, "light": 50, "browser": 100, "residential": 200, "service": 300}


def escalate(path):
    methods = [path.cheapest]
    while higher := path.after_block(methods[-1]):
        methods.append(higher)
    return [(method.engine, method.tier) for method in methods]


def test_a_block_escalates_by_cost_and_a_tier_keeps_the_engine():
    assert escalate(EscalationPath(FetchMethod(), COSTS, frozenset(COSTS))) == [
        ("http", None),
        ("light", None),
        ("browser", None),
        ("browser", "residential"),
        ("service", "residential"),
    ]


def test_a_page_that_needs_javascript_goes_to_the_browser_even_where_a_block_may_not():
    path = EscalationPath(FetchMethod(), COSTS, frozenset())

    assert (path.after_block(FetchMethod()), path.with_javascript(FetchMethod())) == (
        None,
        FetchMethod("browser"),
    )
    assert path.with_javascript(FetchMethod("browser")) is None


def test_a_learned_method_gives_a_job_only_what_it_may_use():
    learned = LearnedMethod(engine="browser", tier="residential", reason="")

    assert (
        EscalationPath(FetchMethod(), {"http": 0, "residential": 200}, frozenset()).nearest_to(
            learned
        )
        == FetchMethod()
    )


@given(st.sets(st.sampled_from(list(COSTS)[1:])))
def test_escalation_takes_each_allowed_step_once_and_ends(allowed):
    assert (
        len(escalate(EscalationPath(FetchMethod(), COSTS, frozenset(allowed)))) == len(allowed) + 1
    )
