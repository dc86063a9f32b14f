"""The SQL views of docs/reference/sql.md. Those named internal_* are not public.

They repeat the rules of ``results.series``, ``results.latest`` and ``results.task_history``, and
tests compare the two.
"""

from alembic import op

revision = "0013"
down_revision = "0012"

MAX_JOBS_BACK = 20
MAX_JOBS_BACK_UNDER_REVISIT = 250
# PostgreSQL refuses JSON with the escape of a NUL or of a lone surrogate.
POSTGRESQL_JSON = (
    r"regexp_replace({}, '(?<!\\)((\\\\)*)\\u(0000|d[89a-f]..)', '\1\\ufffd', 'g')::jsonb"
)


def upgrade() -> None:
    dialect = op.get_bind().dialect.name
    for name, query in _views(dialect).items():
        op.get_bind().exec_driver_sql(f"CREATE VIEW {name} AS {query}")


def _views(dialect: str) -> dict[str, str]:
    is_standard = dialect in ("sqlite", "postgresql")
    # These fix the order of a join in SQLite and MySQL, whose statistics are missing or rough.
    join = "CROSS JOIN" if is_standard else "STRAIGHT_JOIN"

    def concat(text: str, column: str) -> str:
        return f"'{text}' || {column}" if is_standard else f"concat('{text}', {column})"

    def key_of(job: str) -> str:
        if dialect == "postgresql":
            return f"{POSTGRESQL_JSON.format(f'{job}.spec')} -> 'key'"
        found = f"json_extract({job}.spec, '$.key')"
        return found if is_standard else f"json_unquote({found})"

    def newest(rank: int, skip: int = 0, column: str = "j.as_of") -> str:
        has_every_task = "AND coalesce(j.task_scope, '') <> 'some'" if rank == 2 else ""
        return f"""(
            SELECT {column} FROM jobs j
            WHERE j.series = {concat("schedule:", "s.name")} AND NOT j.is_trial
                AND {_rank("j")} >= {rank} {has_every_task}
            ORDER BY j.as_of DESC LIMIT 1 OFFSET {skip})"""

    def items_of(windows: str, columns: str) -> str:
        """A window's items are compacted, or still rows, or in a retry of its failed tasks."""
        return f"""
            SELECT {columns}, w.job, w.fetched_at, nullif(s.item_key, '') AS item_key, v.data
            FROM {windows} w {join} item_spans s {join} item_versions v
            WHERE w.is_compacted AND s.series = w.item_series
                AND s.last_run >= w.run AND s.first_run <= w.run
                AND v.series = s.series AND v.version = s.version
            UNION ALL
            SELECT {columns}, w.job, w.fetched_at, i.key, i.data
            FROM {windows} w {join} items i
            WHERE NOT w.is_compacted AND i.job_number = w.number
            UNION ALL
            SELECT {columns}, r.id, r.fetched_at, i.key, i.data
            FROM {windows} w {join} jobs r {join} items i
            WHERE r.series = {concat("tasks of:", "w.job")} AND r.finished_at IS NOT NULL
                AND r.window_data IS NULL AND i.job_number = r.number"""

    # An item is gone once every task that has had its key has since been visited in full.
    last_full_visit = f"""
        SELECT w.as_of FROM internal_windows w
        LEFT JOIN task_visits v ON v.job_number = w.number AND v.task = k.task
        LEFT JOIN jobs r ON r.series = {concat("tasks of:", "w.job")}
            AND r.finished_at IS NOT NULL AND r.window_data IS NULL
        LEFT JOIN task_visits retried ON retried.job_number = r.number AND retried.task = k.task
        WHERE w.series = k.series AND (
            (w.task_scope = 'all' AND v.task IS NULL) OR 'complete' IN (v.data, retried.data))
        ORDER BY w.as_of DESC LIMIT 1"""
    is_current = f"""as_of >= coalesce((
        SELECT min(coalesce(({last_full_visit}), '1970-01-01')) FROM task_keys k
        WHERE k.series = {concat("schedule:", "ranked.schedule")} AND k.item_key = ranked.item_key
    ), '1970-01-01')"""
    item = POSTGRESQL_JSON.format("data") if dialect == "postgresql" else "data"
    return {
        "internal_windows": f"""
            SELECT j.schedule, j.as_of, j.fetched_at, j.id AS job, {_rank("j")} = 2 AS complete,
                j.series, j.number, j.is_compacted, j.item_series, j.run, j.spec, j.task_scope
            FROM jobs j
            WHERE j.schedule IS NOT NULL AND NOT j.is_trial AND {_rank("j")} > 0 AND NOT EXISTS (
                SELECT 1 FROM jobs o
                WHERE o.series = j.series AND o.as_of = j.as_of AND NOT o.is_trial
                    AND o.number <> j.number
                    AND ({_rank("o")}, o.number) > ({_rank("j")}, j.number))""",
        # The newest window of each schedule, and those with its key back to a complete one.
        "internal_current_windows": f"""
            SELECT s.name AS schedule, w.as_of, w.fetched_at, w.job, w.number, w.is_compacted,
                w.item_series, w.run, w.as_of = {newest(1)} AS is_newest
            FROM schedules s {join} internal_windows w
            WHERE w.series = {concat("schedule:", "s.name")}
                AND w.as_of >= coalesce({newest(2)}, '1970-01-01')
                AND w.as_of >= coalesce(
                    CASE WHEN {newest(1, column="j.task_scope")} = 'some'
                        THEN {newest(1, MAX_JOBS_BACK_UNDER_REVISIT)}
                        ELSE {newest(1, MAX_JOBS_BACK)} END,
                    '1970-01-01')
                AND (w.as_of = {newest(1)} OR {key_of("w")} = {newest(1, column=key_of("j"))})""",
        # DuckDB cannot read crawl_latest if this is a part of its text.
        "internal_current_items": items_of(
            "internal_current_windows", "w.schedule, w.as_of, w.is_newest"
        ),
        "crawl_windows": "SELECT schedule, as_of, fetched_at, job, complete FROM internal_windows",
        "crawl_items": f"""
            SELECT schedule, as_of, fetched_at, job, complete, {item} AS item
            FROM ({items_of("internal_windows", "w.schedule, w.as_of, w.complete")}) every_item""",
        "crawl_latest": f"""
            SELECT schedule, as_of, fetched_at, job, {item} AS item
            FROM (
                SELECT recent.*,
                    rank() OVER (PARTITION BY schedule, item_key ORDER BY as_of DESC) AS age
                FROM internal_current_items recent
            ) ranked
            WHERE is_newest OR (age = 1 AND item_key IS NOT NULL AND {is_current})""",
        "crawl_changes": f"""
            SELECT w.schedule, w.as_of, w.fetched_at, w.job, c.key AS item_key, c.change AS kind,
                c.field, c.old_value, c.new_value, c.old_number, c.new_number
            FROM internal_windows w {join} item_changes c
            WHERE c.job_number = w.number""",
    }


def _rank(job: str) -> str:
    return f"""CASE
        WHEN {job}.window_data = 'complete' THEN 2
        WHEN {job}.window_data = 'partial' THEN 1
        WHEN {job}.window_data = 'none' OR {job}.state <> 'succeeded' THEN 0
        WHEN {job}.crawl_complete THEN 2
        ELSE 1 END"""
