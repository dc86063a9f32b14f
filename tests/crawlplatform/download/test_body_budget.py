from scrapy import Request

from crawlplatform.download.body_budget import BodyBudget

A, B, C = (Request(f"https://example.com/{name}") for name in "abc")


def budget_of(total):
    budget = BodyBudget()
    budget.total_bytes = total
    return budget


def test_bodies_that_do_not_fit_wait_in_order():
    budget = budget_of(10)
    grants = [budget.reserve(A, 6), budget.reserve(B, 6), budget.reserve(C, 1)]
    assert [each.called for each in grants] == [True, False, False]

    budget.release(A)

    assert [each.called for each in grants] == [True, True, True]


def test_one_body_is_admitted_at_any_size_and_makes_room_once_its_size_is_known():
    budget = budget_of(10)
    first, second = budget.reserve(A, None), budget.reserve(B, 5)
    assert (first.called, second.called) == (True, False)

    assert (budget.reserve(A, 5).called, second.called) == (True, True)


def test_a_request_that_fails_while_it_waits_holds_up_no_other():
    budget = budget_of(10)
    budget.reserve(A, 6)
    budget.reserve(B, 6)
    last = budget.reserve(C, 1)

    budget.release(B)

    assert (last.called, list(budget.waiting)) == (True, [])
