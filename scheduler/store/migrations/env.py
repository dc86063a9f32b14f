"""Run by Alembic, on the connection that ``migrate`` holds the lock on."""

from alembic import context

from scheduler.store.tables import Row

context.configure(connection=context.config.attributes["connection"], target_metadata=Row.metadata)
with context.begin_transaction():
    context.run_migrations()
