"""`usage.json`: all that a trained model needs, beside its weights, to describe new code."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import SearchSettings, Settings
from she_model.data.streaming import read_split, validation_sample
from she_model.inference.calibration import Calibration, fit_reranker, rouge_l
from she_model.inference.prediction import Predictor
from she_model.inference.reranking import DEFAULT_WEIGHTS
from she_model.inference.spelling import usual_spellings
from she_model.metrics.metric import Floats

PROFILE = "usage.json"
_CALIBRATION_ROWS = 1000
_SCORED_ROWS = 200
_SPELLING_ROWS = 100_000


@dataclass(frozen=True)
class InferenceProfile:
    # The search that `calibration` was fitted for.
    search: SearchSettings
    # Those of the training rows.
    languages: list[str]
    calibration: Calibration = field(default_factory=Calibration)
    spellings: dict[str, str] = field(default_factory=dict)
    # A sample of the validation rows, and the model's score on it.
    validation_rows: int = 0
    validation_rouge_l: float | None = None

    @classmethod
    def load(cls, folder: Path) -> "InferenceProfile":
        record = read_record(folder / PROFILE)
        del record["format_version"]
        try:
            search = Settings().updated({"search": record.pop("search")}).search
            # Older files also have weights that predicted ROUGE-L, which say little about truth.
            weights = record.pop("calibration")
            return cls(search=search, calibration=Calibration(weights["choice"], weights.get("truth")), **record)
        except (KeyError, TypeError) as error:
            raise SheError(
                f"{folder / PROFILE} is damaged. Delete it if it is a run's, or else export again."
            ) from error

    def save(self, folder: Path) -> None:
        write_record(folder / PROFILE, {"format_version": FORMAT_VERSION, **asdict(self)})

    def calibration_for(self, search: SearchSettings) -> Calibration:
        """Another search keeps the reranker."""
        if search.length_penalty != self.search.length_penalty:
            search.require_length_penalty_applies()
        reranker_weights = None
        if search.consensus:
            reranker_weights = self.calibration.choice or list(DEFAULT_WEIGHTS)
        # Another search gives the model's own features another meaning.
        return Calibration(reranker_weights, self.calibration.truth if search == self.search else None)


def sample_of_summaries(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Each with the language of its code."""
    stride = math.ceil(dataset.rows("train") / _SPELLING_ROWS)
    for batch in read_split(dataset, "train", ["summary", "language"]):
        yield from zip(batch["summary"].to_pylist()[::stride], batch["language"].to_pylist()[::stride], strict=True)


def _reranker_weights(predictor: Predictor, search: SearchSettings, dataset: Dataset) -> list[float]:
    """From the half of `valid` that chose the checkpoint."""
    rows = validation_sample(dataset, predictor.inputs.columns, _CALIBRATION_ROWS, holdout=False)
    if rows is None:
        return list(DEFAULT_WEIGHTS)
    return fit_reranker(predictor.candidate_sets(rows, search), rows["reference"].to_pylist())


def _scores(predictor: Predictor, search: SearchSettings, dataset: Dataset, calibration: Calibration) -> Floats:
    """The ROUGE-L of each row in a sample of the holdout. Published splits have none, so their other half serves."""
    sample = partial(validation_sample, dataset, predictor.inputs.columns, _SCORED_ROWS)
    rows = sample(holdout=True) or sample(holdout=False)
    if rows is None:
        return np.zeros(0)
    texts = [calibration.answers(each)[0].text for each in predictor.candidate_sets(rows, search)]
    return rouge_l(texts, rows["reference"].to_pylist())


def measure_profile(predictor: Predictor, search: SearchSettings, dataset: Dataset) -> InferenceProfile:
    calibration = Calibration(_reranker_weights(predictor, search, dataset) if search.consensus else None)
    scores = _scores(predictor, search, dataset, calibration)
    return InferenceProfile(
        search=search,
        languages=sorted(dataset.manifest["splits"]["train"]["languages"]),
        calibration=calibration,
        spellings=usual_spellings(sample_of_summaries(dataset)),
        validation_rows=len(scores),
        validation_rouge_l=100 * float(scores.mean()) if len(scores) else None,
    )
