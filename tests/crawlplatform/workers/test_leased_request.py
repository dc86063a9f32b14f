from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.cluster.frontier import RequestLease
from crawlplatform.protocol import MAX_BATCH_ITEMS, Outcome
from crawlplatform.workers.leased_request import LeasedRequest, in_batches


def leased():
    return LeasedRequest(RequestLease("id", "", 0), unit="unit", url="https://a.com")


def test_the_first_failure_is_the_outcome():
    request = leased()

    for outcome in (Outcome.USABLE, Outcome.CALLBACK_ERROR, Outcome.ITEM_ERROR, Outcome.USABLE):
        request.record(outcome, outcome.name)

    assert (request.outcome, request.cause) == (Outcome.CALLBACK_ERROR, "CALLBACK_ERROR")


def test_unfiltered_children_differ_from_each_other_and_not_between_runs():
    first, second = ([run.id_for_repeat(b"same") for _ in range(2)] for run in (leased(), leased()))

    assert (first == second, len(set(first))) == (True, 2)


@given(st.lists(st.integers(0, 2 * MAX_BATCH_ITEMS + 1), min_size=1, max_size=3))
def test_items_are_sent_once_in_order_and_only_the_last_part_ends_the_unit(counts):
    request, units, total = leased(), [], 0
    for number, count in enumerate(counts, 1):
        request.items += [b"%d\n" % each for each in range(total, total + count)]
        total += count
        request.finished = number == len(counts)
        units += request.take_units()

    units = [unit for batch in in_batches(units) for unit in batch]

    numbered = [(at, int(item)) for unit in units for at, item in enumerate(unit.items, unit.first)]
    assert numbered == [(each, each) for each in range(total)]
    assert [unit.last for unit in units] == [False] * (len(units) - 1) + [True]
