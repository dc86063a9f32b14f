"""Decides from a repair's findings whether it is verified, and puts its evidence into words."""

from collections.abc import Iterator
from dataclasses import dataclass

from crawlplatform.repair.findings import Agreement, Evidence, FieldEvidence, Findings
from scheduler.policy import field_names
from scheduler.policy.schedule_health import FAILED_CHECKS
from scheduler.policy.states import CRASH_REASONS, Reason, RepairState, State
from scheduler.policy.units import show_count
from scheduler.policy.verdict import SITE_CHANGED, Verdict

# A broken selector can cause each of these. A block page or an outage has a reason of its own.
SYMPTOMS = (*FAILED_CHECKS, Reason.CALLBACK_ERRORS, Reason.OUTPUT_ERRORS, Reason.TASKS_FAILED)
INTERRUPTIONS = (*CRASH_REASONS, Reason.CANCELLED, Reason.TIMEOUT, Reason.CANNOT_START)

# The shares of the paired items in which a field must be equal, and may have become empty.
MIN_EQUAL, MAX_EMPTIED = 0.6, 0.2
# Prices may have moved in more items than that, but then nearly all must be close to the old ones.
MIN_EQUAL_IF_CLOSE, MIN_CLOSE = 0.25, 0.9
MIN_HELD_OUT = 5
# As shares of the last good job's items: those found again by key, and all that were scraped.
MIN_PAIRED, MIN_ITEMS = 0.5, 0.8
# A selector without a replacement, or a missing page, may be why items are absent.
MIN_PAIRED_IN_DOUBT = 0.9
MAX_FIELDS_NAMED = 3
TOO_OLD = "the node, or the egg's own copy of crawlplatform, is older than version 0.2.0"


@dataclass(frozen=True)
class Conclusion:
    state: RepairState
    message: str


def conclude(findings: Findings | None, proof: Verdict) -> Conclusion:
    """``proof`` is the verdict on the failed job's replay with the replacements."""
    if proof.reason in INTERRUPTIONS:
        return Conclusion(RepairState.FAILED, f"The repair did not finish. {proof.message}")
    if findings is None or findings.error or findings.evidence is None:
        why = (findings.error if findings else "") or TOO_OLD
        return Conclusion(RepairState.FAILED, f"The repair could not run: {why.rstrip('.')}.")
    broken = [each for each in findings.selectors if not each.is_inherited]
    if not (replaced := sum(bool(each.new) for each in broken)):
        return _without_replacements(findings, len(broken))
    declined = len(broken) - replaced
    others = f", and finds nothing safe for {declined} more" if declined else ""
    summary = f"It replaces {show_count(replaced, 'selector')}{others}."
    evidence, lacks = findings.evidence, _describe_missing(findings.evidence)
    if disagreements := list(_disagreements(evidence)):
        why = "; ".join(disagreements[:MAX_FIELDS_NAMED]) + "."
    elif not (why := _shortfall(evidence, proof, is_in_doubt=declined > 0)):
        return Conclusion(
            RepairState.VERIFIED, f"The repair is verified. {summary} {lacks}".strip()
        )
    elif lacks and 2 * evidence.known_missing_pages >= evidence.missing_pages:
        rest = "Once it is applied, the next live job fetches them, and is repaired if it fails."
        message = f"The repair is unfinished. {summary} {lacks} {rest}"
        return Conclusion(RepairState.UNFINISHED, message)
    message = f"The repair is not verified: {why} {summary} {lacks}"
    return Conclusion(RepairState.UNVERIFIED, message.strip())


def describe_evidence(findings: Findings) -> list[str]:
    if not ((evidence := findings.evidence) and findings.replacements):
        return []
    held_out = (
        f"{evidence.held_out:,} of those are from pages that were not used to find the selectors."
        if evidence.held_out
        else "There were too few pages to keep any apart from those used to find the selectors."
    )
    counts = (
        f"With the replacements, the failed job's pages give {show_count(evidence.items, 'item')}, "
        f"and {evidence.paired:,} of the last good job's {evidence.good_items:,} are among them."
    )
    sentences = [f"{counts} {held_out}" if evidence.paired else counts]
    sentences += [_describe_field(each, evidence.items) for each in evidence.fields]
    if evidence.skipped_pipelines:
        sentences.append(
            f"Both jobs were replayed without {', '.join(evidence.skipped_pipelines)}, which "
            "CRAWL_SAFE_PIPELINES does not list."
        )
    return sentences


def _without_replacements(findings: Findings, broken: int) -> Conclusion:
    if findings.unlike_pages > findings.pages:
        return Conclusion(
            RepairState.NO_REDESIGN,
            f"This is not a redesign: {findings.unlike_pages:,} of "
            f"{show_count(findings.pages + findings.unlike_pages, 'page')} have almost none of "
            "their former text. The site may be down, block the crawler, or need a browser now.",
        )
    if broken:
        selectors = "1 selector is" if broken == 1 else f"{broken} selectors are"
        message = (
            f"{selectors} broken, and no replacement is safe. The spider needs a person's fix."
        )
        return Conclusion(RepairState.DECLINED, message)
    if not findings.pages:
        message = "There is nothing to compare: the two jobs have no HTML page at the same address."
        return Conclusion(RepairState.NOTHING_BROKEN, message)
    message = f"No selector has lost most of its matches on {show_count(findings.pages, 'page')}."
    if findings.selectors:
        message += " The job ran on an earlier repair, which may be wrong: check it, and undo it."
    return Conclusion(RepairState.NOTHING_BROKEN, message)


def _disagreements(evidence: Evidence) -> Iterator[str]:
    for field in evidence.fields:
        if field.has_become_constant and not field_names.is_offer_term(field.name):
            yield f"{field.name} now has the same value in every item"
            continue
        judged = [(field.overall, "")]
        if field.held_out.compared >= MIN_HELD_OUT:
            judged.append((field.held_out, " of pages that were kept apart"))
        for counts, where in judged:
            if problem := _disagreement(field.name, counts):
                yield f"{field.name} {problem} of {show_count(counts.compared, 'item')}{where}"
                break


def _disagreement(name: str, counts: Agreement) -> str:
    if field_names.is_about_sales(name):  # a sale may have begun or ended
        counts = counts.model_copy(
            update={"compared": counts.compared - counts.emptied, "emptied": 0}
        )
    if counts.emptied > MAX_EMPTIED * counts.compared:
        return f"is now empty in {counts.emptied:,}"
    is_close = counts.equal + counts.close >= MIN_CLOSE * counts.compared
    if counts.equal < (MIN_EQUAL_IF_CLOSE if is_close else MIN_EQUAL) * counts.compared:
        return f"equals the last good value in only {counts.equal:,}"
    return ""


def _shortfall(evidence: Evidence, proof: Verdict, *, is_in_doubt: bool) -> str:
    minimum = MIN_PAIRED_IN_DOUBT if is_in_doubt or evidence.missing_pages else MIN_PAIRED
    good = max(evidence.good_items, 1)
    if evidence.paired < minimum * good or evidence.items < MIN_ITEMS * good:
        return f"only {evidence.paired:,} of {show_count(evidence.good_items, 'item')} came back."
    if proof.state != State.SUCCEEDED:
        return f"the job's checks still fail. {proof.message.partition(SITE_CHANGED)[0].strip()}"
    return ""


def _describe_missing(evidence: Evidence) -> str:
    if not evidence.missing_pages:
        return ""
    pages = show_count(evidence.missing_pages, "page")
    return f"The archive lacks {pages} that the failed job did not reach."


def _describe_field(field: FieldEvidence, items: int) -> str:
    return (
        f"{field.name} is filled in {field.filled:,} of {show_count(items, 'item')}, and equals "
        f"the last good value in {field.overall.equal:,}."
    )
