"""Scores, their intervals, and paired tests, all from the statistics of each sentence.

Rows of one cluster, such as a file, are not independent, so we resample whole clusters. A bootstrap of a few clusters
gives intervals that are far too narrow. The jackknife, which leaves each out in turn, holds with Student's t.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from schemas.runs import Difference
from she_model.metrics import meteor_jar
from she_model.metrics.bleu import BLEU, CODEXGLUE_BLEU, CORPUS_BLEU
from she_model.metrics.meteor import METEOR
from she_model.metrics.metric import Floats
from she_model.metrics.rouge import ROUGE_L

METRICS = {
    "bleu": BLEU,
    "bleu_corpus": CORPUS_BLEU,
    "bleu_codexglue": CODEXGLUE_BLEU,
    "rouge_l": ROUGE_L,
    "meteor": METEOR,
    "meteor_1_5": meteor_jar.METEOR_1_5,
}
WITHOUT_JAR = [name for name in METRICS if name != "meteor_1_5"]
# Further out, the tails of the t distribution say more than the data can.
_SMALLEST_P_VALUE = 0.001


def available_metrics() -> list[str]:
    """All of them, or all but Meteor 1.5 where its jar cannot run."""
    return WITHOUT_JAR if meteor_jar.why_unavailable() else list(METRICS)


@dataclass(frozen=True)
class _Estimate:
    """A score, or a difference of scores."""

    value: float
    # The same without each cluster in turn. It is empty where there is only one.
    replicates: Floats
    degrees_of_freedom: float

    @property
    def standard_error(self) -> float:
        count = len(self.replicates)
        return float(np.sqrt((count - 1) / count * np.square(self.replicates - self.value).sum()))

    def interval(self, lowest: float, highest: float) -> list[float]:
        if not len(self.replicates):
            return [lowest, highest]
        margin = stdtrit(self.degrees_of_freedom, 0.975) * self.standard_error
        return [float(bound) for bound in np.clip([self.value - margin, self.value + margin], lowest, highest)]

    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        if not len(self.replicates) or self.value == 0:
            return 1.0
        t = abs(self.value) / self.standard_error if self.standard_error else np.inf
        return max(_SMALLEST_P_VALUE, 2 * float(stdtr(self.degrees_of_freedom, -t)))


def _degrees_of_freedom(sizes: NDArray[np.int64]) -> float:
    """Clusters of unequal sizes count as fewer."""
    effective_clusters = float(sizes.sum() ** 2 / np.square(sizes).sum())
    return min(len(sizes) - 1, effective_clusters)


@dataclass(frozen=True)
class Scored:
    """One system's statistics, by metric."""

    statistics: Mapping[str, Floats]
    # A number for each row, which the rows of one cluster share. By default each row stands alone.
    clusters: NDArray[np.int64] | None = None

    def on(self, rows: NDArray[np.bool_]) -> "Scored":
        """The same for only these rows. With none, it has no metric."""
        if not rows.any():
            return Scored({})
        statistics = {name: values[rows] for name, values in self.statistics.items()}
        clusters = None if self.clusters is None else self.clusters[rows]
        return Scored(statistics, clusters)

    def scores(self) -> dict[str, float]:
        """By metric, from 0 to 100."""
        return {name: 100 * float(METRICS[name].finish(values.sum(0))) for name, values in self.statistics.items()}

    @cached_property
    def _estimates(self) -> dict[str, _Estimate]:
        estimates = {}
        for name, score in self.scores().items():
            values = self.statistics[name]
            clusters = np.arange(len(values)) if self.clusters is None else self.clusters
            _, cluster_of_row, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
            sums = np.zeros((len(sizes), values.shape[1]))
            np.add.at(sums, cluster_of_row, values)
            replicates: Floats = np.zeros(0)
            if len(sizes) > 1:
                sums_without_each_cluster = values.sum(0) - sums
                replicates = 100 * METRICS[name].finish(sums_without_each_cluster)
            estimates[name] = _Estimate(score, replicates, _degrees_of_freedom(sizes))
        return estimates

    def intervals(self) -> dict[str, list[float]]:
        """The 95% interval of each score. One cluster alone allows any score."""
        return {name: estimate.interval(0.0, 100.0) for name, estimate in self._estimates.items()}

    def minus(self, other: "Scored") -> dict[str, Difference]:
        """A paired test against another system, on the same rows."""
        differences: dict[str, Difference] = {}
        for name, ours in self._estimates.items():
            theirs = other._estimates[name]
            gap = _Estimate(ours.value - theirs.value, ours.replicates - theirs.replicates, ours.degrees_of_freedom)
            differences[name] = {
                "difference": gap.value,
                "interval": gap.interval(-100.0, 100.0),
                "p_value": gap.p_value(),
            }
        return differences


def score_systems(
    systems: Mapping[str, Sequence[str]],
    references: Sequence[str],
    metrics: Sequence[str],
    clusters: NDArray[np.int64] | None = None,
) -> dict[str, Scored]:
    """All systems go through each metric together, since the jar takes seconds to start. It works beside the others."""
    predictions = [prediction for system in systems.values() for prediction in system]

    repeated_references = list(references) * len(systems)

    def statistics_by_system(metric: str) -> list[Floats]:
        return np.split(METRICS[metric].statistics(predictions, repeated_references), len(systems))

    with ThreadPoolExecutor(1) as pool:
        in_java = {metric: pool.submit(statistics_by_system, metric) for metric in metrics if metric not in WITHOUT_JAR}
        by_metric = {metric: statistics_by_system(metric) for metric in metrics if metric not in in_java}
        for metric, future in in_java.items():
            by_metric[metric] = future.result()
    scored = {}
    for index, system in enumerate(systems):
        statistics = {metric: by_system[index] for metric, by_system in by_metric.items()}
        scored[system] = Scored(statistics, clusters)
    return scored
