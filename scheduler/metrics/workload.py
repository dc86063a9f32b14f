"""Metrics of the queue, of ended jobs, of schedules and of alerts."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime

from prometheus_client.metrics_core import Metric

from scheduler.metrics import proxies
from scheduler.metrics.families import counter, gauge, histogram, single_gauge
from scheduler.policy.schedule_health import RECENT_JOBS, ScheduleHealth
from scheduler.policy.states import Reason, TickState
from scheduler.policy.verdict import Verdict
from scheduler.store.alerts import alerts, outbox
from scheduler.store.cluster import counters, nodes
from scheduler.store.cluster.counters import CounterName, HistogramName
from scheduler.store.database import Transaction
from scheduler.store.jobs import demand, stats
from scheduler.store.schedules import health_records

MAX_SCHEDULES = 1000
HISTOGRAMS = {
    HistogramName.ENQUEUE: "The database's work to queue a job.",
    HistogramName.DEQUEUE: "From a slot being reserved for an attempt to its node claiming it.",
    HistogramName.QUEUE_WAIT: "From a job being queued to its first start.",
    HistogramName.PLANNED_TO_ENQUEUED: "From a tick's planned time to its job being queued.",
    HistogramName.PLANNED_TO_STARTED: "From a tick's planned time to its job starting.",
}
HEALTH_GAUGES: dict[str, tuple[str, Callable[[ScheduleHealth], float | None]]] = {
    "success_ratio": (
        f"The share of its last {RECENT_JOBS} jobs that succeeded.",
        lambda record: record.success_ratio,
    ),
    "consecutive_failures": ("Jobs since its last success.", lambda record: record.failures),
    "last_success_timestamp_seconds": (
        "When its last good job ended.",
        lambda record: _timestamp(record.succeeded_at),
    ),
}
LAST_JOB_GAUGES = {
    "duration_seconds": "seconds",
    "items": "items",
    "cpu_seconds": "cpu_seconds",
    "peak_memory_bytes": "peak_memory",
}


def collect(tx: Transaction) -> Iterator[Metric]:
    now = stats.current(tx)
    yield gauge("jobs", "Active jobs.", "state", now.jobs)
    yield gauge("tasks", "The tasks of active jobs.", "state", now.tasks)
    oldest = now.oldest_wait.total_seconds()
    yield single_gauge(
        "queue_oldest_seconds", "The longest that a job has been free to start.", oldest
    )
    wanted = demand.current(tx)
    yield single_gauge(
        "slots_wanted", "Slots in use, and those that work waits for.", wanted.total()
    )
    known = (label for node in nodes.list_all(tx) for label in node.labels)
    by_label = dict.fromkeys(known, 0) | wanted.by_label()
    yield gauge("label_slots_wanted", "The same for the jobs that need a label.", "label", by_label)
    yield single_gauge(
        "schedules", f"All schedules. Up to {MAX_SCHEDULES} have their own series.", now.schedules
    )
    yield gauge("alerts_open", "Open incidents.", "kind", alerts.count_open(tx))
    yield single_gauge(
        "alerts_undelivered", "Notices that a channel has refused.", outbox.count_undelivered(tx)
    )
    yield from _counters(counters.read(tx))
    yield from proxies.collect(tx)
    found = health_records.worst_first(tx, MAX_SCHEDULES)
    paused = {row.schedule: bool(spec.paused) for spec, row in found}
    yield gauge("schedule_paused", "1 if the schedule is paused.", "schedule", paused)
    stale = {row.schedule: _timestamp(row.stale_at) for _, row in found}
    help_text = "When its fresh_within runs out. Absent while it is paused."
    yield gauge("schedule_stale_timestamp_seconds", help_text, "schedule", stale)
    yield from _schedule_health({row.schedule: row.record for _, row in found})


def _counters(counts: Mapping[str, Mapping[str, float]]) -> Iterator[Metric]:
    # Every series starts at zero, or Prometheus would not see its first event as an increase.
    endings = [
        (Verdict(reason, "").state, reason) for reason in Reason if reason != Reason.ACCEPTED
    ]
    for name in (CounterName.JOBS, CounterName.ATTEMPTS):
        series = {each: counts[name].get(" ".join(each), 0) for each in endings}
        yield counter(name, "How many have ended, by verdict.", "state reason", series)
    items = {(): counts[CounterName.ITEMS].get("", 0)}
    yield counter(CounterName.ITEMS, "Items of the jobs that have succeeded.", "", items)
    for delay, help_text in HISTOGRAMS.items():
        yield histogram(delay, help_text, counts[delay])


def _schedule_health(found: Mapping[str, ScheduleHealth]) -> Iterator[Metric]:
    for name, (help_text, read) in HEALTH_GAUGES.items():
        series = {schedule: read(record) for schedule, record in found.items()}
        yield gauge(f"schedule_{name}", help_text, "schedule", series)
    for name, field in LAST_JOB_GAUGES.items():
        series = {key: getattr(each.last, field) for key, each in found.items() if each.last}
        yield gauge(
            f"schedule_{name}", "The value for the schedule's last job.", "schedule", series
        )
    gaps = {
        (schedule, state): record.gaps.get(state, 0)
        for schedule, record in found.items()
        for state in (TickState.MISSED, TickState.SKIPPED)
    }
    yield counter("schedule_gaps", "Ticks that had no job.", "schedule state", gaps)


def _timestamp(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
