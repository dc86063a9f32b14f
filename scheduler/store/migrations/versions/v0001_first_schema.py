"""The first schema."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

from scheduler.store.columns import TABLE_OPTIONS, Bytes, LongText, Serial, Timestamp

revision = "0001"
down_revision = None


def upgrade() -> None:
    lease = op.create_table(
        "lease",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("holder", sa.String(128), nullable=False),
        sa.Column("epoch", sa.BigInteger, nullable=False),
        sa.Column("expires_at", Timestamp, nullable=False),
        sa.Column("steady_since", Timestamp, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "tokens",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False, unique=True),
        sa.Column("role", sa.String(24), nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
        sa.Column("revoked_at", Timestamp),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "projects",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("release_id", sa.String(64), nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "releases",
        sa.Column("number", Serial, primary_key=True),
        sa.Column("id", sa.String(64), nullable=False, unique=True),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("version", sa.String(128), nullable=False),
        sa.Column("sha256", sa.String(64), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("spiders", sa.JSON, nullable=False),
        sa.Column("resumable", sa.JSON, nullable=False),
        sa.Column("take_tasks", sa.JSON, nullable=False),
        sa.Column("addons", sa.JSON, nullable=False),
        sa.Column("runtime", sa.String(64), nullable=False),
        sa.Column("requirements", sa.JSON, nullable=False),
        sa.Column("pins", sa.JSON, nullable=False),
        sa.Column("candidate", sa.Boolean, nullable=False),
        sa.Column("checked", sa.Boolean, nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
        sqlite_autoincrement=True,
        **TABLE_OPTIONS,
    )
    op.create_index("ix_releases_project", "releases", ["project"])
    op.create_table(
        "egg_parts",
        sa.Column("release_id", sa.String(64), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("data", Bytes, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "nodes",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("url", sa.String(255), nullable=False),
        sa.Column("key", sa.String(64), nullable=False),
        sa.Column("slots", sa.BigInteger, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        sa.Column("reserved", sa.JSON, nullable=False),
        sa.Column("problem", sa.Text, nullable=False),
        sa.Column("archive_problem", sa.String(500), nullable=False),
        sa.Column("lacking", sa.JSON, nullable=False),
        sa.Column("version", sa.String(64), nullable=False),
        sa.Column("draining", sa.Boolean, nullable=False),
        sa.Column("seen_at", Timestamp, nullable=False),
        sa.Column("shunned_until", Timestamp),
        sa.Column("shunned_for", sa.Text, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "schedules",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("spec", LongText, nullable=False),
        sa.Column("next_at", Timestamp),
        sa.Column("after", sa.String(64)),
        sa.Column("seen", sa.BigInteger, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_schedules_after", "schedules", ["after"])
    op.create_index("ix_schedules_next_at", "schedules", ["next_at"])
    op.create_table(
        "domain_rules",
        sa.Column("name", sa.String(253), primary_key=True),
        sa.Column("rule", LongText, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "ticks",
        sa.Column("schedule", sa.String(64), primary_key=True),
        sa.Column("planned_at", Timestamp, primary_key=True),
        sa.Column("state", sa.String(24), nullable=False),
        sa.Column("late", sa.Boolean, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("job_id", sa.String(64)),
        sa.Column("job_state", sa.String(24)),
        sa.Column("data", sa.String(24), nullable=False),
        sa.Column("items", sa.BigInteger, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_ticks_planned_at", "ticks", ["planned_at"])
    op.create_index("ix_ticks_state_schedule", "ticks", ["state", "schedule"])
    op.create_table(
        "jobs",
        sa.Column("number", Serial, primary_key=True),
        sa.Column("id", sa.String(64), nullable=False, unique=True),
        sa.Column("spec", LongText, nullable=False),
        sa.Column("project", sa.String(64), nullable=False),
        sa.Column("spider", sa.String(128), nullable=False),
        sa.Column("priority", sa.BigInteger, nullable=False),
        sa.Column("labels", sa.String(512), nullable=False),
        sa.Column("release_id", sa.String(64)),
        sa.Column("version", sa.String(128)),
        sa.Column("schedule", sa.String(64)),
        sa.Column("live_schedule", sa.String(64), unique=True),
        sa.Column("planned_at", Timestamp),
        sa.Column("series", sa.String(80), nullable=False),
        sa.Column("as_of", Timestamp, nullable=False),
        sa.Column("replay_of", sa.String(64)),
        sa.Column("is_trial", sa.Boolean, nullable=False),
        sa.Column("state", sa.String(24), nullable=False),
        sa.Column("reason", sa.String(24)),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("ignores_robots", sa.Boolean, nullable=False),
        sa.Column("items", sa.BigInteger, nullable=False),
        sa.Column("profile", LongText, nullable=False),
        sa.Column("crawl_summary", sa.Text),
        sa.Column("crawl_complete", sa.Boolean, nullable=False),
        sa.Column("is_normal", sa.Boolean, nullable=False),
        sa.Column("next_serial", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("workers", sa.BigInteger, nullable=False),
        sa.Column("on_frontier", sa.Boolean, nullable=False),
        sa.Column("backlog", LongText),
        sa.Column("list_number", sa.BigInteger),
        sa.Column("next_task", sa.BigInteger, nullable=False),
        sa.Column("wanted", sa.BigInteger),
        sa.Column("on_demand", sa.Boolean, nullable=False),
        sa.Column("has_keys", sa.Boolean, nullable=False),
        sa.Column("drained", sa.Boolean, nullable=False),
        sa.Column("doomed", sa.Boolean, nullable=False),
        sa.Column("failures", sa.BigInteger, nullable=False),
        sa.Column("deaths", sa.BigInteger, nullable=False),
        sa.Column("log_size", sa.BigInteger, nullable=False),
        sa.Column("has_log", sa.Boolean, nullable=False),
        sa.Column("has_archive", sa.Boolean, nullable=False),
        sa.Column("expired", sa.Boolean, nullable=False),
        sa.Column("not_before", Timestamp, nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
        sa.Column("started_at", Timestamp),
        sa.Column("finished_at", Timestamp),
        sqlite_autoincrement=True,
        **TABLE_OPTIONS,
    )
    op.create_index("ix_jobs_expired_finished_at", "jobs", ["expired", "finished_at"])
    op.create_index("ix_jobs_list_number", "jobs", ["list_number"])
    op.create_index("ix_jobs_has_archive_finished_at", "jobs", ["has_archive", "finished_at"])
    op.create_index("ix_jobs_release_id", "jobs", ["release_id"])
    op.create_index("ix_jobs_replay_of", "jobs", ["replay_of"])
    op.create_index("ix_jobs_series_as_of", "jobs", ["series", "as_of"])
    op.create_index("ix_jobs_has_keys", "jobs", ["has_keys"])
    op.create_index("ix_jobs_has_log_finished_at", "jobs", ["has_log", "finished_at"])
    op.create_index("ix_jobs_project_number", "jobs", ["project", "number"])
    op.create_index("ix_jobs_schedule_number", "jobs", ["schedule", "number"])
    op.create_index("ix_jobs_state_labels_priority", "jobs", ["state", "labels", "priority"])
    op.create_index("ix_jobs_state_number", "jobs", ["state", "number"])
    op.create_table(
        "attempts",
        sa.Column("id", sa.String(80), primary_key=True),
        sa.Column("job_number", sa.BigInteger, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("node_id", sa.String(64), nullable=False),
        sa.Column("node", sa.String(64), nullable=False),
        sa.Column("token_digest", sa.String(64)),
        sa.Column("state", sa.String(24), nullable=False),
        sa.Column("reason", sa.String(24)),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("warning", sa.Text, nullable=False),
        sa.Column("pid", sa.BigInteger),
        sa.Column("progress", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("units", sa.BigInteger, nullable=False),
        sa.Column("took_tasks", sa.Boolean, nullable=False),
        sa.Column("waiting", sa.Text, nullable=False),
        sa.Column("log_size", sa.BigInteger, nullable=False),
        sa.Column("report", LongText),
        sa.Column("ending", LongText),
        sa.Column("heard_at", Timestamp, nullable=False),
        sa.Column("progressed_at", Timestamp, nullable=False),
        sa.Column("stop_asked_at", Timestamp),
        sa.Column("started_at", Timestamp),
        sa.Column("finished_at", Timestamp),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_attempts_job_number", "attempts", ["job_number"])
    op.create_index("ix_attempts_state_node_id", "attempts", ["state", "node_id"])
    op.create_table(
        "items",
        sa.Column("job_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("unit", sa.String(64), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Column("key", sa.String(64)),
        sa.Column("data", LongText, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index("ix_items_job_number_serial", "items", ["job_number", "serial"])
    has_key = sa.column("key").is_not(None)
    op.create_index(
        "ix_items_job_number_key",
        "items",
        ["job_number", "key"],
        sqlite_where=has_key,
        postgresql_where=has_key,
    )
    op.create_table(
        "unit_outcomes",
        sa.Column("job_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("unit", sa.String(64), primary_key=True),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("outcome", sa.String(24), nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "proxies",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("proxy", LongText, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "seeds",
        sa.Column("job_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.String(64), primary_key=True),
        sa.Column("data", Bytes, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_index(
        "ix_unit_outcomes_job_number_outcome_unit",
        "unit_outcomes",
        ["job_number", "outcome", "unit"],
    )
    op.create_table(
        "log_chunks",
        sa.Column("job_number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("end_offset", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("data", Bytes, nullable=False),
        **TABLE_OPTIONS,
    )
    never = datetime(2000, 1, 1, tzinfo=UTC).replace(tzinfo=None)
    vacant = {"holder": "", "epoch": 0, "expires_at": never, "steady_since": never}
    op.bulk_insert(
        lease,
        [{"name": name, **vacant} for name in ("leader", "fence", "tokens", "pages", "domains")],
    )
