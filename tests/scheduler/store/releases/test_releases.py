from scheduler.policy.pins import SET_ASIDE
from scheduler.store.tables import Release


def test_a_failure_points_to_pins_that_were_set_aside_until_the_spider_has_succeeded(driver):
    def message_after(items):
        job_id = driver.submit(retries=0)
        driver.start().succeed(items)
        return driver.job(job_id).message

    assert "pins" not in message_after(items=0)
    with driver.write() as tx:
        tx.find(Release).notices = [f"The project requires lxml==5.3.0. {SET_ASIDE}"]

    assert "has pins that were set aside" in message_after(items=0)
    assert "pins" not in message_after(items=1)
    assert "pins" not in message_after(items=0)
