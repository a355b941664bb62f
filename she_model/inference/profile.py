"""`usage.json`: all that a trained model needs, beside its weights, to describe new code."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pyarrow as pa

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import SearchSettings, Settings
from she_model.data.streaming import read_split, validation_sample
from she_model.inference.calibration import Calibration, fit_confidence, fit_reranker, rouge_l
from she_model.inference.prediction import Predictor
from she_model.inference.reranking import DEFAULT_WEIGHTS, CandidateSet
from she_model.inference.spelling import usual_spellings

log = logging.getLogger("she")

PROFILE = "usage.json"
_CALIBRATION_ROWS = 1000
_SPELLING_ROWS = 100_000


@dataclass(frozen=True)
class InferenceProfile:
    # The search that `calibration` was fitted for.
    search: SearchSettings
    # Those of the training rows.
    languages: list[str]
    calibration: Calibration = field(default_factory=Calibration)
    spellings: dict[str, str] = field(default_factory=dict)
    # The rows that calibrated the confidence, and the model's score on them.
    validation_rows: int = 0
    validation_rouge_l: float | None = None

    @classmethod
    def load(cls, folder: Path) -> "InferenceProfile":
        record = read_record(folder / PROFILE)
        del record["format_version"]
        try:
            search = Settings().updated({"search": record.pop("search")}).search
            calibration = Calibration(**record.pop("calibration"))
            return cls(search=search, calibration=calibration, **record)
        except (KeyError, TypeError) as error:
            raise SheError(
                f"{folder / PROFILE} is damaged. Delete it if it is a run's, or else export again."
            ) from error

    def save(self, folder: Path) -> None:
        write_record(folder / PROFILE, {"format_version": FORMAT_VERSION, **asdict(self)})

    def calibration_for(self, search: SearchSettings) -> Calibration:
        """Another search keeps the reranker, but has no confidence: its candidates' features mean something else."""
        if search.length_penalty != self.search.length_penalty:
            search.require_length_penalty_applies()
        reranker_weights = None
        if search.consensus:
            reranker_weights = self.calibration.choice or list(DEFAULT_WEIGHTS)
        if search == self.search or not self.calibration.confidence:
            return Calibration(reranker_weights, self.calibration.confidence)

        asked = asdict(search)
        fitted_for = [f"search.{name}={value}" for name, value in asdict(self.search).items() if asked[name] != value]
        log.warning(
            "The confidence was calibrated for %s, so it is 0 with this search. "
            "To calibrate it again, repeat the command that made the run with the new search settings.",
            ", ".join(fitted_for).lower(),
        )
        return Calibration(reranker_weights, confidence=None)


def sample_of_summaries(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Each with the language of its code."""
    stride = math.ceil(dataset.rows("train") / _SPELLING_ROWS)
    for batch in read_split(dataset, "train", ["summary", "language"]):
        yield from zip(batch["summary"].to_pylist()[::stride], batch["language"].to_pylist()[::stride], strict=True)


def _candidates_and_references(
    predictor: Predictor, rows: pa.RecordBatch | None, search: SearchSettings
) -> tuple[list[CandidateSet], list[str]]:
    if rows is None:
        return [], []
    return predictor.candidate_sets(rows, search), rows["reference"].to_pylist()


def measure_profile(predictor: Predictor, search: SearchSettings, dataset: Dataset) -> InferenceProfile:
    """The half of `valid` that chose the checkpoint also fits the reranker, and the holdout fits the confidence."""
    columns = predictor.inputs.columns
    tuning_rows = validation_sample(dataset, columns, _CALIBRATION_ROWS, holdout=False)
    holdout_rows = validation_sample(dataset, columns, _CALIBRATION_ROWS, holdout=True)

    reranker_weights = None
    if search.consensus:
        candidate_sets, references = _candidates_and_references(predictor, tuning_rows, search)
        reranker_weights = fit_reranker(candidate_sets, references) if candidate_sets else list(DEFAULT_WEIGHTS)
    # Published splits have no holdout, so their tuning rows serve again. The reranker may have searched them already.
    if holdout_rows is not None or not search.consensus:
        candidate_sets, references = _candidates_and_references(predictor, holdout_rows or tuning_rows, search)
    calibration = Calibration(reranker_weights, fit_confidence(candidate_sets, references, reranker_weights))

    texts = [calibration.answers(each)[0].text for each in candidate_sets]
    return InferenceProfile(
        search=search,
        languages=sorted(dataset.manifest["splits"]["train"]["languages"]),
        calibration=calibration,
        spellings=usual_spellings(sample_of_summaries(dataset)),
        validation_rows=len(texts),
        validation_rouge_l=100 * float(rouge_l(texts, references).mean()) if texts else None,
    )
