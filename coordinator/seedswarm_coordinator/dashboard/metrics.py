"""Prometheus metrics. No label names a node: strangers could then make any number of series."""

from __future__ import annotations

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from seedswarm_coordinator.status import Summary

_COUNTERS = {
    "generations": ("generation", "Steps committed."),
    "evaluations": ("evaluations", "Evaluations that the committed steps took."),
    "failed_evaluations": ("failures", "Evaluations that failed."),
    "run_seconds": ("seconds", "Time in which the run had work for its nodes."),
    "message_bytes": ("message_bytes", "Messages to and from members, without framing."),
    "parameter_bytes": ("parameter_bytes", "What exchanging the parameters would have taken."),
}
_GAUGES = {
    "loss": ("loss", "The latest loss."),
    "nodes_online": ("online", "Nodes that are connected."),
    "remaining_seconds": ("seconds_left", "An estimate, at the current pace."),
    "report_generation": ("report_generation", "The generation of the last report that succeeded."),
}
_STATES = ("running", "paused", "stopped", "finished", "failed")


class _Run(Collector):
    def __init__(self, run: Summary) -> None:
        self._run = run

    def collect(self) -> Iterator[Metric]:
        run = self._run
        for kind, table in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            for name, (key, meaning) in table.items():
                if run[key] is not None:
                    yield kind(f"seedswarm_{name}", meaning, run[key])
        yield _labelled("state", "1 for the run's state.", "state", {s: s == run["state"] for s in _STATES})
        yield _labelled("nodes", "Members, online or not.", "state", run["states"])
        yield GaugeMetricFamily(
            "seedswarm_converged", "1 if the search has converged.", bool(run["converged"])
        )
        is_failing = run["report_error_generation"] is not None
        yield GaugeMetricFamily("seedswarm_report_failing", "1 if the last report failed.", is_failing)
        figures = {} if is_failing else run["report"]
        yield _labelled("report", "The objective's latest report, unless that failed.", "name", figures)


def _labelled(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"seedswarm_{name}", meaning, labels=[label])
    for text, value in values.items():
        if value is not None:
            family.add_metric([text], value)
    return family


def render(run: Summary) -> bytes:
    return generate_latest(_Run(run))
