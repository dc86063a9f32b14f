import pytest

from crawlplatform.repair.findings import Findings
from scheduler.policy.repairs import conclude, describe_evidence
from scheduler.policy.states import Reason
from scheduler.policy.verdict import Verdict
from tests.support.findings import DECLINED, PRICE, field, findings

PASSED = Verdict(Reason.FINISHED, "72 items from 8 pages.")
FEW_PAGES = {"items": 10, "paired": 10, "missing_pages": 4}
EVIDENCE = findings().evidence


@pytest.mark.parametrize(
    ("found", "state", "words"),
    [
        (findings(), "verified", "It replaces 1 selector."),
        (findings(fields=[field(equal=30, close=40)]), "verified", ""),
        (findings(fields=[field("was_price", equal=2, emptied=70)]), "verified", ""),
        (findings(PRICE, DECLINED), "verified", "finds nothing safe for 1 more"),
        (findings(paired=40), "verified", ""),
        (findings(fields=[field(equal=30)]), "unverified", "in only 30 of 72 items"),
        (findings(fields=[field(equal=0, close=72)]), "unverified", "in only 0 of 72"),
        (findings(fields=[field(equal=50, emptied=22)]), "unverified", "is now empty in 22"),
        (findings(fields=[field(held_out={"compared": 6})]), "unverified", "kept apart"),
        (findings(fields=[field() | {"has_become_constant": True}]), "unverified", "same value"),
        (findings(items=50, paired=50), "unverified", "only 50 of 72 items came back"),
        (findings(PRICE, DECLINED, items=60, paired=60), "unverified", "only 60 of 72"),
        (findings(**FEW_PAGES, known_missing_pages=4), "unfinished", "The archive lacks 4 pages"),
        (findings(**FEW_PAGES), "unverified", "The archive lacks 4 pages"),
        (findings(DECLINED), "declined", "no replacement is safe"),
        (findings(PRICE | {"is_inherited": True}), "nothing_broken", "may be wrong"),
        (Findings(unlike_pages=3, evidence=EVIDENCE), "no_redesign", "3 of 3 pages"),
        (Findings(evidence=EVIDENCE), "nothing_broken", "nothing to compare"),
        (Findings(error="it broke", evidence=EVIDENCE), "failed", "could not run: it broke."),
        (None, "failed", "older than version 0.2.0"),
    ],
)
def test_the_conclusion_follows_from_the_evidence(found, state, words):
    conclusion = conclude(found, PASSED)

    assert conclusion.state == state
    assert words in conclusion.message


@pytest.mark.parametrize(
    ("reason", "state"), [(Reason.BAD_VALUES, "unverified"), (Reason.TIMEOUT, "failed")]
)
def test_a_repair_is_not_verified_unless_its_job_passes(reason, state):
    conclusion = conclude(findings(), Verdict(reason, "It went wrong."))

    assert (conclusion.state, "It went wrong." in conclusion.message) == (state, True)


def test_the_evidence_is_put_into_words():
    first, second = describe_evidence(findings(held_out=30))

    assert "30 of those are from pages that were not used to find the selectors" in first
    assert second == "price is filled in 72 of 72 items, and equals the last good value in 69."
