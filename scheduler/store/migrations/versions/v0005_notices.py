"""A release's locked versions and notices, and each node's Python version."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("releases", sa.Column("locked", sa.JSON))
    op.add_column("releases", sa.Column("notices", sa.JSON))
    op.add_column("nodes", sa.Column("python", sa.String(64)))
