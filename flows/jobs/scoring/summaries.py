"""A model's answers for stored rows."""

import time
from typing import NamedTuple

import pyarrow as pa

from schemas.io.progress import Progress
from schemas.settings import Settings
from she_model.hardware import choose_hardware
from she_model.inference.prediction import Predictor
from she_model.inference.profile import InferenceProfile
from she_model.model import Candidate, Model


class Summaries(NamedTuple):
    answers: list[Candidate]
    search_seconds: float

    @property
    def texts(self) -> list[str]:
        return [answer.text for answer in self.answers]


def summarise(model: Model, profile: InferenceProfile, rows: pa.RecordBatch, settings: Settings) -> Summaries:
    """The model's best answer for each of `rows`, which need `model.inputs.columns`."""
    calibration = profile.calibration_for(settings.search)
    predictor = Predictor(model, choose_hardware(settings.hardware))
    started = time.perf_counter()
    progress = Progress("summarising", rows.num_rows)
    candidate_sets = predictor.candidate_sets(rows, settings.search, progress.advance)
    answers = [calibration.answers(candidate_set)[0] for candidate_set in candidate_sets]
    return Summaries(answers, time.perf_counter() - started)
