"""Works off the queue of comparisons through a ``StoreDriver``, and reads what that stores."""

from sqlalchemy import select

from scheduler.store.alerts import alerts
from scheduler.store.results import comparison_steps, comparisons
from scheduler.store.results.comparisons import Queue
from scheduler.store.tables import ItemChangeRow


def queued(driver):
    return [number for queue in Queue for number in driver.do(comparisons.waiting, queue, (), 999)]


def take_step(driver, number):
    driver.do(comparison_steps.store, comparison_steps.prepare(driver.db, number))


def compare_all(driver):
    while numbers := queued(driver):
        for number in numbers:
            take_step(driver, number)


def stored_changes(driver, job):
    """Return a job's rows, from the key on."""
    query = select(*list(ItemChangeRow.__table__.columns)[2:]).order_by(ItemChangeRow.position)
    with driver.db.read() as tx:
        return list(map(tuple, tx.execute(query.where(ItemChangeRow.job_number == job.number))))


def watch_alerts(driver):
    """Return the alerts of watches, oldest first."""
    return driver.do(alerts.list_newest, limit=999, is_watch=True)[::-1]
