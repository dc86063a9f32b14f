"""A schedule's jobs over time: checks, changes, history, replays and verification."""

import json
from datetime import date
from decimal import Decimal

import pytest

from crawlplatform.errors import ConflictError, InvalidError
from crawlplatform.protocol import Inspection
from scheduler.services import releases as release_service
from scheduler.services.jobs import accept
from scheduler.store.jobs import archives, jobs, replays
from scheduler.store.releases import releases
from scheduler.store.results import changes, data_checks
from tests.support.windows import LOSS, changes_of, finish, history_of, products, window


def on_job(driver, step, job):
    return driver.do(lambda tx: step(tx, jobs.get(tx, job.id, lock=True)))


def test_a_large_drop_fails_every_job_until_it_is_accepted(driver):
    driver.schedule(retries=2)
    window(driver, products(100))

    odd = [window(driver, products(100, None)) for _ in range(3)]
    odder = window(driver, products(5, None))

    assert {(job.state, job.reason) for job in odd} == {("failed", "unusual")}
    assert odd[2].message.startswith("price is filled in 0% of items, usually 100%.")
    assert {job.id for job in accept(driver.db, odd[2].id)} == {job.id for job in odd}
    assert [tick.data for tick in driver.ticks()] == ["complete"] * 4 + ["none"]
    assert driver.job(odder.id).state == "failed"
    assert window(driver, products(100, None)).state == "succeeded"


@pytest.mark.parametrize(
    ("spec", "facts", "reason"),
    [
        ({"checks": {"fields": {"name": 0.9}}}, {}, "missing_fields"),
        ({"key": "id"}, {}, "missing_fields"),
        ({"checks": {"max_errors": 0.05}}, LOSS, "too_many_errors"),
        ({"checks": {"max_errors": 0.1, "fields": {"price": 1}}}, LOSS, "finished"),
    ],
)
def test_explicit_checks_apply_to_any_job_and_their_failure_cannot_be_accepted(
    driver, spec, facts, reason
):
    driver.submit(retries=0, **spec)

    job = finish(driver, products(10), **facts)

    assert job.reason == reason
    with pytest.raises(ConflictError, match="nothing to accept"):
        accept(driver.db, job.id)


def test_neither_a_new_setting_nor_accepting_a_past_drop_resets_the_baseline(driver):
    driver.schedule()
    _, dip, _ = (window(driver, products(100, price)) for price in ("1", None, "1"))

    with pytest.raises(ConflictError, match="has had a good job since"):
        driver.do(data_checks.latest_unusual, "s")
    accept(driver.db, dip.id)
    driver.schedule(settings={"LOG_LEVEL": "DEBUG"})

    assert driver.job(dip.id).reason == "accepted"
    assert window(driver, products(100, None)).reason == "unusual"


def test_a_partial_replay_displaces_no_complete_job_and_leaves_a_failed_window_open(driver):
    driver.schedule(key="sku", archive=True)
    good, broken = window(driver, products(50)), window(driver, products(50, None))
    for job in (good, broken):
        on_job(driver, replays.submit, job)
        partial = finish(driver, products(40), **LOSS)

    assert [tick.job_id for tick in driver.ticks()] == [good.id, partial.id]
    assert [each["job"] for each in history_of(driver, good, "0")] == [good.id, partial.id]
    [left] = driver.do(replays.originals, "s", None, None, failed=True, limit=9)
    assert left.id == broken.id


def test_a_schedule_with_other_arguments_starts_afresh(driver):
    driver.schedule()
    window(driver, products(100))
    driver.schedule(args={"search": "kettle"})

    assert window(driver, products(3)).state == "succeeded"


def test_changes_are_against_the_previous_good_job_and_ignore_volatile_fields(driver):
    driver.schedule(key="sku", volatile=["seen.at"])
    first = window(driver, [{"sku": sku, "price": 1, "seen": {"at": 1}} for sku in "abB"])
    assert window(driver, []).state == "failed"
    prices = {"a": 1, "b": 2, "c": 3}
    job = window(driver, [{"sku": k, "price": v, "seen": {"at": 2}} for k, v in prices.items()])

    assert [kind for kind, *_ in changes_of(driver, first)] == ["new"] * 3
    assert [(kind, key, fields["price"]) for kind, key, fields in changes_of(driver, job)] == [
        ("changed", "b", [1, 2]),
        ("new", "c", [None, 3]),
        ("gone", "B", [1, None]),
    ]


def test_a_partial_job_reports_nothing_gone_and_hides_nothing_from_the_next(driver, monkeypatch):
    monkeypatch.setattr(changes, "KEYS_PER_READ", 2)
    driver.schedule(key="sku")
    window(driver, products(5))

    partial, whole = window(driver, products(3), **LOSS), window(driver, products(4))

    assert changes_of(driver, partial) == []
    assert [change[:2] for change in changes_of(driver, whole)] == [("gone", 4)]


def test_without_a_schedule_the_same_spider_and_arguments_are_compared(driver):
    for shop, price in (("north", "1"), ("south", "5"), ("north", "2")):
        driver.pass_time(seconds=1)
        driver.submit(key="sku", args={"shop": shop})
        job = finish(driver, products(1, price))

    assert changes_of(driver, job) == [("changed", 0, {"price": ["1", "2"]})]


def test_odd_values_survive_as_fields_and_as_keys(driver):
    driver.schedule(key=["sku", "size"])
    keys = ["nul \0", "half \ud800", "😀" * 300, "a", "a ", "A"]
    item = {"size": None, "price": Decimal("1.10"), "day": date(2055, 1, 2), "deep": [{"\0": 1}]}

    job = window(driver, [{"sku": key} | item for key in keys] + [{"no": "key"}, {"\ud800": 1}])

    stored = item | {"price": "1.10", "day": "2055-01-02"}
    assert list(map(json.loads, driver.items(job.id)))[:6] == [{"sku": k} | stored for k in keys]
    assert sorted(key[0] for _, key, _ in changes_of(driver, job)) == sorted(keys)
    assert [history_of(driver, job, key, "null")[0]["item"]["sku"] for key in keys] == keys
    with pytest.raises(InvalidError, match="one value for each of sku, size"):
        history_of(driver, job, "a")


def test_replays_refill_only_the_failed_windows_and_take_their_place_in_history(driver):
    driver.schedule(key="sku", archive=True)
    window(driver, products(50, "1"))
    broken = window(driver, products(50, None))
    last = window(driver, products(50, "3"))

    def failed():
        return driver.do(replays.originals, "s", None, None, failed=True, limit=9)

    assert [job.id for job in failed()] == [broken.id]
    on_job(driver, replays.submit, broken)
    assert failed() == []
    with pytest.raises(ConflictError, match="replaying it already"):
        on_job(driver, replays.submit, broken)
    replay = finish(driver, products(50, "2"))

    assert (replay.planned_at, failed()) == (broken.planned_at, [])
    assert (driver.ticks()[1].job_id, driver.ticks()[1].data) == (replay.id, "complete")
    assert [each["item"]["price"] for each in history_of(driver, last, "7")] == ["1", "2", "3"]
    assert changes_of(driver, last)[0][2] == {"price": ["2", "3"]}


def test_an_archive_is_kept_during_a_replay_and_its_expiry_is_a_clear_error(driver):
    driver.submit(archive=True)
    job = finish(driver, products(1))
    on_job(driver, replays.submit, job)
    driver.pass_time(days=40)

    assert driver.do(archives.expired, driver.now) == []
    finish(driver, products(1))
    assert [each.id for each in driver.do(archives.expired, driver.now)] == [job.id]
    driver.do(archives.mark_deleted, job.number)
    with pytest.raises(ConflictError, match="has expired"):
        on_job(driver, replays.submit, job)


@pytest.mark.parametrize(
    ("price", "facts", "active"), [("2", {}, "2"), (None, {}, "1"), ("2", LOSS, "1")]
)
def test_a_release_is_activated_only_if_verified_and_verification_is_not_data(
    driver, price, facts, active
):
    driver.schedule(key="sku", archive=True)
    good = window(driver, products(50))
    staged = releases.stage(driver.db, "crawlplatform", "2", b"egg")
    driver.do(releases.accept, staged.id, Inspection(spiders=["shop"]), candidate=True)

    def activate():
        try:
            release_service.activate(driver.db, staged.id)
        except ConflictError as error:
            assert "has not passed for s" in str(error)  # noqa: PT017
        return driver.do(releases.get, "crawlplatform").version

    release_service.verify(driver.db, staged.id)
    assert activate() == "1"
    assert finish(driver, products(50, price), **facts).version == "2"

    assert activate() == active
    assert driver.ticks()[0].job_id == good.id
    assert [each["job"] for each in history_of(driver, good, "0")] == [good.id]
