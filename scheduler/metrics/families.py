"""Shorthands for prometheus-client's families."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from scheduler.store.cluster.counters import BUCKET_BOUNDS, SUM

PREFIX = "crawl_"

# Maps a label's value, or a tuple of them, to a sample. A sample of None is left out.
Series = Mapping[Any, float | None]


def single_gauge(name: str, help_text: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, help_text, value)


def gauge(name: str, help_text: str, labels: str, series: Series) -> Metric:
    return _with_samples(GaugeMetricFamily(PREFIX + name, help_text, labels=labels.split()), series)


def counter(name: str, help_text: str, labels: str, series: Series) -> Metric:
    return _with_samples(
        CounterMetricFamily(PREFIX + name, help_text, labels=labels.split()), series
    )


def histogram(name: str, help_text: str, bucket_counts: Mapping[str, float]) -> Metric:
    counts = accumulate(bucket_counts.get(str(bound), 0) for bound in BUCKET_BOUNDS)
    buckets = list(zip(map(floatToGoString, BUCKET_BOUNDS), counts, strict=True))
    return HistogramMetricFamily(
        f"{PREFIX}{name}_seconds", help_text, buckets, bucket_counts.get(SUM, 0)
    )


def _with_samples(family: GaugeMetricFamily | CounterMetricFamily, series: Series) -> Metric:
    for labels, value in series.items():
        if value is not None:
            family.add_metric(list(labels) if isinstance(labels, tuple) else [labels], value)
    return family
