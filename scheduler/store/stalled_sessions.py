"""Ends PostgreSQL sessions that hold a lock while they wait for a client that has gone quiet.

The server ends an idle transaction by itself. But psycopg sends many rows as a pipeline, and in the
middle of one a session is not idle and has no timeout. If its scheduler freezes or is cut off just
then, the session keeps its locks for as long as the connection seems to exist, which may be hours.
"""

import logging

from sqlalchemy import text

from scheduler.store.database import IDLE_SECONDS, Database

logger = logging.getLogger(__name__)

# A session is ended only if it holds up another, so a slow backup is left alone.
END_STALLED = text("""
    WITH stalled AS MATERIALIZED (
        SELECT pid, query FROM pg_stat_activity AS own
        WHERE datname = current_database() AND usename = current_user
          AND state = 'active' AND wait_event_type = 'Client'
          AND state_change < pg_catalog.clock_timestamp() - make_interval(secs => :seconds)
          AND EXISTS (
              SELECT FROM pg_stat_activity AS other
              WHERE other.wait_event_type = 'Lock' AND own.pid = ANY (pg_blocking_pids(other.pid))
          )
    )
    SELECT left(query, 60) FROM stalled WHERE pg_terminate_backend(pid)
""")


def end_stalled(db: Database) -> None:
    with db.read() as tx:
        for query in tx.scalars(END_STALLED, {"seconds": IDLE_SECONDS}):
            logger.warning("Ended a database session whose client had stalled, in %r", query)
