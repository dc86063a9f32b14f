"""Alembic runs this, on the connection with which ``migrate`` holds the migration lock."""

from alembic import context

from scheduler.store.tables import Row

context.configure(connection=context.config.attributes["connection"], target_metadata=Row.metadata)
with context.begin_transaction():
    context.run_migrations()
