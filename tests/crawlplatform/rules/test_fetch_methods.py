from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.rules.fetch_methods import EscalationPath, FetchMethod, LearnedMethod

RUNGS = {"http": 0, "light": 50, "browser": 100, "residential": 200, "service": 300}


def climb(ladder):
    ways = [ladder.lowest]
    while higher := ladder.above_block(ways[-1]):
        ways.append(higher)
    return [(way.engine, way.tier) for way in ways]


def test_a_block_climbs_by_cost_and_a_tier_keeps_the_engine():
    assert climb(EscalationPath(FetchMethod(), RUNGS, frozenset(RUNGS))) == [
        ("http", None),
        ("light", None),
        ("browser", None),
        ("browser", "residential"),
        ("service", "residential"),
    ]


def test_a_shell_goes_to_the_browser_even_where_a_block_may_not():
    ladder = EscalationPath(FetchMethod(), RUNGS, frozenset())

    assert (ladder.above_block(FetchMethod()), ladder.above_shell(FetchMethod())) == (
        None,
        FetchMethod("browser"),
    )
    assert ladder.above_shell(FetchMethod("browser")) is None


def test_a_lesson_gives_a_job_only_what_it_may_use():
    lesson = LearnedMethod(engine="browser", tier="residential", reason="")

    assert (
        EscalationPath(FetchMethod(), {"http": 0, "residential": 200}, frozenset()).nearest_to(
            lesson
        )
        == FetchMethod()
    )


@given(st.sets(st.sampled_from(list(RUNGS)[1:])))
def test_a_climb_takes_each_allowed_rung_once_and_ends(allowed):
    assert len(climb(EscalationPath(FetchMethod(), RUNGS, frozenset(allowed)))) == len(allowed) + 1
