"""Shorthands for prometheus-client's families."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from scheduler.store.cluster.counters import BUCKET_BOUNDS, SUM

PREFIX = "crawl_"

# By the value of its label, or a tuple of them. None is left out.
Series = Mapping[Any, float | None]


def single_gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, meaning, value)


def gauge(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=labels.split()), series)


def counter(name: str, meaning: str, labels: str, series: Series) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=labels.split()), series)


def histogram(name: str, meaning: str, tally: Mapping[str, float]) -> Metric:
    counts = accumulate(tally.get(str(bound), 0) for bound in BUCKET_BOUNDS)
    buckets = list(zip(map(floatToGoString, BUCKET_BOUNDS), counts, strict=True))
    return HistogramMetricFamily(f"{PREFIX}{name}_seconds", meaning, buckets, tally.get(SUM, 0))


def _filled(family: GaugeMetricFamily | CounterMetricFamily, series: Series) -> Metric:
    for labels, value in series.items():
        if value is not None:
            family.add_metric(list(labels) if isinstance(labels, tuple) else [labels], value)
    return family
