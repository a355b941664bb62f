"""Scores, their intervals, and paired tests, all from the statistics of each sentence."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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
RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 100


def available_metrics() -> list[str]:
    return WITHOUT_JAR if meteor_jar.why_unavailable() else list(METRICS)


def _interval(samples: Floats) -> list[float]:
    return [float(bound) for bound in np.percentile(samples, [2.5, 97.5])]


@dataclass(frozen=True)
class Scored:
    """One system's statistics, by metric."""

    statistics: Mapping[str, Floats]

    def on(self, rows: NDArray[np.bool_]) -> "Scored":
        return Scored({name: values[rows] for name, values in self.statistics.items() if rows.any()})

    def scores(self) -> dict[str, float]:
        return {name: 100 * float(METRICS[name].finish(values.sum(0))) for name, values in self.statistics.items()}

    @cached_property
    def _resampled(self) -> dict[str, Floats]:
        """The seed is fixed, so systems with the same rows get the same draws, which pairs them."""
        random = np.random.default_rng(0)
        samples: dict[str, list[Floats]] = {name: [] for name in self.statistics}
        size = min(map(len, self.statistics.values()), default=0)
        for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE if size else 0):
            draws = random.integers(size, size=(_RESAMPLES_AT_ONCE, size))
            times = np.array([np.bincount(draw, minlength=size) for draw in draws], np.float64)
            for name, values in self.statistics.items():
                samples[name].append(100 * METRICS[name].finish(times @ values))
        return {name: np.concatenate(parts) for name, parts in samples.items()}

    def intervals(self) -> dict[str, list[float]]:
        return {name: _interval(samples) for name, samples in self._resampled.items()}

    def minus(self, other: "Scored") -> dict[str, Difference]:
        ours, theirs, their_samples = self.scores(), other.scores(), other._resampled
        differences: dict[str, Difference] = {}
        for name, samples in self._resampled.items():
            gaps = samples - their_samples[name]
            against = min((gaps <= 0).sum(), (gaps >= 0).sum())
            differences[name] = {
                "difference": ours[name] - theirs[name],
                "interval": _interval(gaps),
                "p_value": min(1.0, 2 * float(against + 1) / (RESAMPLES + 1)),
            }
        return differences


def score_systems(
    systems: Mapping[str, Sequence[str]], references: Sequence[str], metrics: Sequence[str]
) -> dict[str, Scored]:
    """All systems go through each metric together, since the jar takes seconds to start. It works beside the others."""
    predictions = [prediction for system in systems.values() for prediction in system]

    def statistics(name: str) -> list[Floats]:
        return np.split(METRICS[name].statistics(predictions, list(references) * len(systems)), len(systems))

    with ThreadPoolExecutor(1) as pool:
        in_java = {name: pool.submit(statistics, name) for name in metrics if name not in WITHOUT_JAR}
        apart = {name: statistics(name) for name in metrics if name not in in_java}
        apart |= {name: result.result() for name, result in in_java.items()}
    return {system: Scored({name: apart[name][index] for name in apart}) for index, system in enumerate(systems)}
