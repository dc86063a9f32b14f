import pytest
from scrapy import Request

from crawlplatform.protocol import Outcome, TaskAssignment
from crawlplatform.workers.tasks.batch import MAX_TASKS_PER_DOMAIN, TaskBatch
from crawlplatform.workers.tasks.task_try import TaskTry
from tests.support.runtime import make_context


def task_try(position=1, *, partial=False, **assignment):
    return TaskTry(TaskAssignment(position=position, key="key", **assignment), partial=partial)


def batch_of(*tries):
    batch = TaskBatch(make_context(), size=4)
    batch.held = {each.assignment.position: each for each in tries}
    return batch


@pytest.mark.parametrize(
    ("partial", "had_page", "lost", "dead_end", "outcome", "items", "final"),
    [
        (False, True, False, "", Outcome.USABLE, 1, False),
        (False, True, True, "", Outcome.LOST, 0, False),
        (True, True, True, "", Outcome.USABLE, 1, False),
        (True, False, True, "", Outcome.LOST, 0, False),
        (False, False, False, "HTTP 404", Outcome.USABLE, 1, False),
        (False, False, False, "Forbidden by robots.txt", Outcome.LOST, 0, True),
    ],
)
def test_a_tasks_outcome(partial, had_page, lost, dead_end, outcome, items, final):
    done = task_try(partial=partial)
    done.is_starting, done.pages, done.dead_end = False, int(had_page), dead_end
    done.output.items.append(b"{}\n")
    if lost:
        done.failures.record(Request("https://a.com"), Outcome.LOST, "HTTP 500")

    [result] = done.take_results()

    assert (result.unit.outcome, len(result.unit.items), result.final) == (outcome, items, final)


def test_a_finished_task_is_reported_once_and_the_batch_is_refilled_when_half_empty():
    batch = batch_of(*map(task_try, range(4)))

    def finish(position):
        batch.held[position].is_starting = False
        [message] = batch.messages(taking=True)
        return [each.position for each in message.results], message.holding, message.want

    assert finish(0) == ([0], [1, 2, 3], 0)
    assert finish(1) == ([1], [2, 3], 2)


def test_a_task_that_is_suspected_of_crashing_workers_runs_by_itself():
    [message] = batch_of(task_try(suspect=True)).messages(taking=True)

    assert message.want == 0


def test_tasks_of_one_domain_do_not_fill_the_batch():
    batch = batch_of(*(task_try(at, domain="a.com") for at in range(MAX_TASKS_PER_DOMAIN)))

    [message] = batch.messages(taking=True)

    assert (message.avoid, message.want) == (["a.com"], 4)


def test_a_task_counts_as_progressing_only_once_for_each_step():
    batch = batch_of(task_try(7))

    assert [next(batch.messages(taking=False)).moving for _ in range(2)] == [[7], []]
