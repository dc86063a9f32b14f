"""The leader's loop that compares jobs, and the delivery of what their watches find."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete

from scheduler.channels import Channel
from scheduler.config import Config
from scheduler.loops import comparisons as loop_module
from scheduler.loops.alert_delivery import AlertDelivery
from scheduler.loops.comparisons import ComparisonLoop
from scheduler.services import alerts
from scheduler.store.alerts import outbox
from scheduler.store.auth import secrets
from scheduler.store.cluster.lease import LeadershipLostError
from scheduler.store.results import comparison_steps, comparisons
from scheduler.store.tables import Comparison, Job, Replica
from scheduler.vault import Vault
from tests.support.comparing import compare_all, queued, stored_changes, watch_alerts
from tests.support.receiver import Receiver
from tests.support.waiting import until
from tests.support.windows import finish, products, queue_now

DROP = {"field": "price", "drops": "10%"}
VAULT = Vault("k")


def run(driver, name, items):
    driver.pass_time(milliseconds=1)
    queue_now(driver, name)
    return finish(driver, items)


def cut_prices(driver, name="s", count=3, watch=(DROP,)):
    driver.schedule(name, key="sku", watch=list(watch))
    run(driver, name, products(count, "10"))
    return run(driver, name, products(count, "8"))


def test_a_large_job_holds_up_no_other_and_a_new_leader_goes_on_with_it(
    driver, leader, monkeypatch
):
    monkeypatch.setattr(comparison_steps, "ROWS_PER_BATCH", 4)
    monkeypatch.setattr(loop_module, "PROMPT_SECONDS", 0)
    large, _ = cut_prices(driver, "large", 40), cut_prices(driver, "small")

    until(lambda: ComparisonLoop(leader).run_once() or watch_alerts(driver))
    done = stored_changes(driver, large)
    assert 0 < len(done) < 40
    leader.epoch -= 1
    with pytest.raises(LeadershipLostError):
        ComparisonLoop(leader).run_once()
    assert stored_changes(driver, large) == done
    leader.epoch += 1
    until(lambda: ComparisonLoop(leader).run_once() or not queued(driver))

    assert [(each.subject, each.count) for each in watch_alerts(driver)] == [
        ("small", 3),
        ("large", 40),
    ]
    assert sorted(int(row[0]) for row in stored_changes(driver, large)) == list(range(40))


def test_a_job_that_cannot_be_compared_is_logged_and_stops_no_other(driver, leader, caplog):
    bad = cut_prices(driver, "bad")
    compare_all(driver)
    driver.overwrite(Comparison.resume_at, "not a position", job_number=bad.number)
    driver.do(comparisons.requeue, [bad.number], comparisons.Queue.PROMPT)
    good = cut_prices(driver, "good")
    loop = ComparisonLoop(leader)

    until(lambda: loop.run_once() or queued(driver) == [bad.number])

    assert stored_changes(driver, good)
    assert f"Could not process {bad.number}" in caplog.text


def test_what_the_first_release_ended_or_expired_is_caught_up_with_and_raises_no_alert(
    driver, leader, monkeypatch
):
    for module in (comparisons, loop_module):
        monkeypatch.setattr(module, "NUMBERS_PER_SCAN", 3)
    monkeypatch.setattr(loop_module, "JOBS_PER_ROUND", 1)
    loop, expired = ComparisonLoop(leader), cut_prices(driver, "expired", watch=())
    until(lambda: loop.run_once() or not (queued(driver) or loop._unscanned > 0))
    ended = [cut_prices(driver), *(run(driver, "s", products(3, price)) for price in "6543")]
    with driver.write() as tx:
        tx.execute(delete(Comparison).where(Comparison.job_number > expired.number))
        tx.execute(delete(Job).where(Job.id == expired.id))
    driver.now = datetime.now(UTC)
    driver.start_replica("old:1", "0.1.0")
    loop.run_once()
    assert queued(driver) == []

    driver.do(lambda tx: tx.execute(delete(Replica)))

    def is_caught_up():
        loop.run_once()
        return [len(stored_changes(driver, job)) for job in (expired, *ended)] == [0, *[3] * 5]

    until(is_caught_up)
    assert watch_alerts(driver) == []


def test_a_watch_goes_once_to_its_own_channel_whose_url_is_never_shown(
    driver, leader, receiver, monkeypatch
):
    monkeypatch.setattr(AlertDelivery, "seconds_between_messages", 0)
    monkeypatch.setattr(outbox, "GATHER_DELAY", timedelta())
    monkeypatch.setattr(outbox, "MAX_RETRY_SECONDS", 0)
    channels = {"alert_urls": [Channel(receiver.hook)], "url": "http://c"}
    loop = AlertDelivery(leader, config := Config().model_copy(update=channels), VAULT)

    def errors():
        loop.run_once()
        found = alerts.list_newest(driver.db, 9, None, is_open=None).results
        return [error for each in found for error in each.undelivered.values()]

    with closing(Receiver()) as own:
        driver.do(secrets.put, VAULT, "crawlplatform", "PRICES", "slack://s3cret")
        rules = [DROP | {"channel": "PRICES"}, DROP | {"where": {"sku": 1}}]
        cut_prices(driver, watch=rules)
        compare_all(driver)
        [unusable] = until(errors)
        until(lambda: errors() and receiver.received)
        own.status = 403
        driver.do(secrets.put, VAULT, "crawlplatform", "PRICES", own.hook)
        until(lambda: errors() == ["HTTP 403"])
        own.status = 200
        until(lambda: not errors() and not loop._busy)
        [usual_event], [own_event] = receiver.alerts(), own.alerts()
        tested = alerts.send_test(driver.db, config, VAULT)

    assert unusable.startswith("the secret PRICES does not hold one channel")
    assert (usual_event["count"], own_event["count"]) == (1, 3)
    assert usual_event["items"][0]["chart"] == "http://c/data/s/item?key=1"
    assert ([each.error for each in tested], own.states(kind="test")) == (["", ""], ["open"])
    assert "s3cret" not in repr([unusable, tested])


def test_shops_that_alert_together_each_get_their_items_shown(
    driver, leader, receiver, monkeypatch
):
    monkeypatch.setattr(AlertDelivery, "seconds_between_messages", 0)
    monkeypatch.setattr(outbox, "GATHER_DELAY", timedelta())
    channels = {"alert_urls": [Channel(receiver.hook)], "url": "http://c"}
    loop = AlertDelivery(leader, Config().model_copy(update=channels), VAULT)
    for shop in range(8):
        cut_prices(driver, f"shop-{shop}", count=5)
    compare_all(driver)

    until(lambda: loop.run_once() or (len(receiver.alerts()) == 8 and not loop._busy))

    texts = [each["text"] for each in receiver.received]
    assert 1 < len(texts) < 8
    assert "".join(texts).count("price 10 → 8") == 40
