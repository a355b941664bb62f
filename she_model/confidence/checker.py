"""The chance that a summary is good. The base model reads it, and a logistic regression weighs the evidence.

A model that has learnt a small corpus is sure of much that is false, and validation rows have no labels of truth. So
one checker, which was fitted to such labels, serves every model.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from she_model.confidence import evidence
from she_model.confidence.reading import Reader
from she_model.confidence.regression import logits, sigmoid
from she_model.families.word_model import WordModel
from she_model.hardware import Hardware
from she_model.inference.prediction import map_batches
from she_model.inference.profile import InferenceProfile
from she_model.metrics.metric import Floats
from she_model.model import Candidate, load_model

BASE_FOLDER = Path(__file__).parents[1] / "shipped" / "base"
# `benchmarks/confidence.py` fits them. They hold only for the base that they were fitted with.
WEIGHTS_FILE = Path(__file__).with_name("weights.json")
CHECKED_COLUMNS = ["node_values", "node_types", "parents", "class_name", "tokens", "node_count", "language"]
_ROWS_AT_ONCE = 8192
_UNFAMILIAR_LOG_ODDS = -10.0


class Features(NamedTuple):
    named: Floats  # (summaries, features)
    states: Floats  # (summaries, 3 widths)


class Checker:
    """Threads may share one."""

    def __init__(self, hardware: Hardware) -> None:
        model = load_model(BASE_FOLDER)
        assert isinstance(model, WordModel)
        self._inputs = model.inputs
        self._read = Reader(model, hardware)
        self._hardware = hardware
        self._languages = InferenceProfile.load(BASE_FOLDER).languages

    @functools.cached_property
    def _fitted(self) -> dict[str, list[float]]:
        """The `weights`, and the `highest` value that each named feature had among the labelled summaries."""
        fitted: dict[str, list[float]] = json.loads(WEIGHTS_FILE.read_bytes())
        return fitted

    def _features_of_batch(self, graphs: pa.RecordBatch) -> list[tuple[list[float], Floats]]:
        features = []
        for graph, reading in zip(graphs.select(evidence.COLUMNS).to_pylist(), self._read(graphs), strict=True):
            named = evidence.likelihood(reading) | evidence.wording(graph, reading)
            features.append((list(named.values()), evidence.states(reading)))
        return features

    def features(self, rows: pa.RecordBatch, summaries: Sequence[Candidate]) -> Features:
        """The rows need `CHECKED_COLUMNS`, and each has one summary."""
        rows = rows.select(CHECKED_COLUMNS)
        rows = rows.append_column("reference", pa.array([summary.text for summary in summaries], pa.string()))
        rows = rows.append_column("owner", rows["class_name"])  # Building a graph uses the class's column up.
        named, states = zip(*map_batches(self._features_of_batch, rows, self._inputs, self._hardware), strict=True)
        return Features(np.array(named, np.float64), np.array(states))

    def why_unchecked(self, language: str, summary: Candidate) -> str:
        """Why no confidence in this summary could be trusted. Empty, if one can."""
        if language not in self._languages:
            return f"The base model, which checks summaries, has never seen {language}"
        if not all(word.isascii() for word in summary.words if word.isalpha()):
            return "The base model, which checks summaries, reads only English"
        return ""

    def _log_odds_of(self, features: Features) -> Floats:
        """A straight line says nothing beyond its data, where it can be sure of nonsense."""
        is_familiar = (features.named <= self._fitted["highest"]).all(1)
        return np.where(is_familiar, logits(np.hstack(features), self._fitted["weights"]), _UNFAMILIAR_LOG_ODDS)

    def log_odds(self, rows: pa.RecordBatch, summaries: Sequence[Candidate]) -> Floats:
        """That each summary is good. Features are large, so they are worked out for a slice of the rows at a time."""
        slices = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)]
        return np.concatenate([self._log_odds_of(self.features(rows[each], summaries[each])) for each in slices])

    def confidences(
        self, rows: pa.RecordBatch, summaries: Sequence[Candidate], own_weights: Sequence[float] | None = None
    ) -> Floats:
        """`own_weights` were fitted to labels of the writer's own summaries, on `own_features`."""
        log_odds = self.log_odds(rows, summaries)
        if own_weights:
            log_odds = logits(own_features(log_odds, summaries), own_weights)
        can_be_checked = [
            bool(summary.words) and not self.why_unchecked(language, summary)
            for language, summary in zip(rows["language"].to_pylist(), summaries, strict=True)
        ]
        return np.where(can_be_checked, sigmoid(log_odds), 0.0)


def own_features(log_odds: Floats, summaries: Sequence[Candidate]) -> Floats:
    """The checker's verdict, and then the evidence that the summaries' writer gives."""
    return np.column_stack([log_odds, [summary.confidence_features for summary in summaries]])


@functools.cache
def base_checker(hardware: Hardware) -> Checker:
    return Checker(hardware)
