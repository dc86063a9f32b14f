"""Measures the work of queries without timing them."""

from contextlib import contextmanager

from sqlalchemy import event


@contextmanager
def counting_steps(db):
    """Yield a list that gets an entry for each hundred instructions that SQLite runs."""

    def count(connection):
        connection.connection.dbapi_connection.set_progress_handler(lambda: steps.append(1), 100)

    steps = []
    event.listen(db.engine, "begin", count)
    try:
        yield steps
    finally:
        event.remove(db.engine, "begin", count)
        db.engine.dispose()
