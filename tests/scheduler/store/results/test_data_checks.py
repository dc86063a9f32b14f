"""Checks on values, from the items' arrival to the verdict."""

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.services.jobs import accept
from scheduler.store.tables import Job
from tests.support.windows import finish, products, window

BOUNDED = {"values": {"price": {"min": 0.01, "max": 5000}}}


def priced(factor=1, count=30):
    return [{"sku": number, "price": (number + 5) * factor} for number in range(count)]


def test_a_bad_value_fails_the_job_at_once_and_cannot_be_accepted(driver):
    driver.schedule(checks=BOUNDED, retries=2)

    job = window(driver, [*priced(), {"price": "0.00"}])

    assert (job.state, job.reason) == ("failed", "bad_values")
    assert job.message.startswith(
        'price breaks checks.values in 1 of 31 items ("0.00" is under the min of 0.01).'
    )
    with pytest.raises(ConflictError, match="nothing to accept"):
        accept(driver.db, job.id)
    assert window(driver, priced()).complete


def test_the_bad_values_of_a_crashed_attempt_do_not_count(driver):
    driver.submit(checks=BOUNDED)
    crashing = driver.start()
    crashing.send(0, '{"price": 0}')
    crashing.crash()
    driver.pass_time(minutes=5)

    assert finish(driver, priced()).complete


def test_a_misspelt_field_gives_the_job_a_warning(driver):
    driver.submit(checks={"values": {"prize": {"min": 1}}})

    assert "did you mean price?" in finish(driver, priced()).warnings[0]


def test_rules_on_values_are_safe_beside_the_first_release(driver):
    driver.submit(checks=BOUNDED)
    driver.start_replica("old:1", "0.1.0")

    with pytest.raises(InvalidError, match=r"^checks\.values: .* old:1 has 0\.1\.0"):
        driver.submit(checks=BOUNDED)
    assert finish(driver, priced(0)).reason == "missing_fields"


def test_a_job_is_not_complete_if_an_older_scheduler_stored_items_unchecked(driver):
    driver.submit(checks=BOUNDED)
    attempt = driver.start()
    attempt.send(0, '{"price": 0}')
    driver.overwrite(Job.fill_rates, '{"items":1,"filled":{"price":1},"crowded":false}')
    attempt.succeed(2)

    job = driver.job(attempt.job_id)
    assert (job.state, job.complete) == ("succeeded", False)
    assert "without applying checks.values" in job.message


def test_prices_in_cents_fail_until_they_are_accepted_and_a_sale_does_not(driver):
    driver.schedule()
    assert [window(driver, priced(factor)).state for factor in (1, 0.3, 1)] == ["succeeded"] * 3

    cents, zeros, again = (window(driver, priced(factor)) for factor in (100, 0, 100))

    assert (cents.reason, zeros.reason) == ("unusual", "unusual")
    assert cents.message.startswith("price is about 100 times higher than usual.")
    assert {job.id for job in accept(driver.db, again.id)} == {cents.id, again.id}
    assert window(driver, priced(100)).state == "succeeded"


def test_prices_may_return_after_a_sale_that_outlasts_the_recent_jobs(driver):
    driver.schedule()
    jobs = [window(driver, priced(factor)) for factor in (1, 1, *[0.1] * 31, 1, 100)]

    assert [job.state for job in jobs] == ["succeeded"] * 34 + ["failed"]


def test_a_sale_may_give_every_item_the_same_date(driver):
    driver.schedule()
    for days in (28, 28, 1):
        dated = [each | {"until": f"2055-01-{n % days + 1:02}"} for n, each in enumerate(priced())]
        assert window(driver, dated).state == "succeeded"


def test_a_job_without_a_schedule_stores_no_summaries(driver):
    driver.submit()

    finish(driver, priced())

    assert list(driver.raw(Job.fill_rates)) == ["items", "filled", "crowded"]


def test_a_decline_that_began_before_the_recent_jobs_is_caught_and_can_be_accepted(
    driver, monkeypatch
):
    monkeypatch.setattr("scheduler.store.results.earlier_runs.RECENT_RUNS", 10)
    driver.schedule(cron="0 */12 * * *")

    def run(count):
        driver.pass_time(hours=11)
        return window(driver, products(count))

    *good, last = map(run, [200, 200, *range(200, 104, -5)])

    assert {job.state for job in good[:-2]} == {"succeeded"}
    assert last.message.startswith("the number of items has slowly fallen to 105, from 200 at")
    accept(driver.db, last.id)
    assert {run(count).state for count in range(104, 92, -1)} == {"succeeded"}
