"""The score that chooses a checkpoint, and what it costs."""

import math
import time

import pyarrow as pa
import pyarrow.compute as pc

from schemas.settings import SearchSettings
from she_model.inference.prediction import Predictor
from she_model.metrics.bleu import BLEU
from she_model.training.stepper import Stepper

_TIMED_ROWS = 32
# A slow model validates on few rows, and timing it must not cost a whole validation.
_TIMED_SHARE = 0.25
# A larger sample has batches of more even length, so the time grows only with this power of its rows.
_TIME_EXPONENT = 0.8


def validation_bleu(stepper: Stepper, rows: pa.RecordBatch, max_words: int) -> float:
    """By greedy search, so that the weights don't depend on the settings for search."""
    predictor = Predictor(stepper.model, stepper.hardware)
    summaries = predictor.summarise(rows, SearchSettings(beam=1, max_words=max_words))
    statistics = BLEU.statistics([summary.text for summary in summaries], rows["reference"].to_pylist())
    return 100 * float(BLEU.finish(statistics.sum(0)))


def validation_seconds(stepper: Stepper, rows: pa.RecordBatch | None) -> float:
    """The time of one validation, estimated from a few of its rows."""
    if rows is None:
        return 0.0
    # An untrained model never stops by itself, so the search is cut at a typical length.
    mean_spaces = pc.mean(pc.count_substring(rows["reference"], " ")).as_py()
    max_words = min(round(mean_spaces) + 1, stepper.settings.train.max_words)
    sample = rows[: min(_TIMED_ROWS, math.ceil(_TIMED_SHARE * len(rows)))]
    started = time.perf_counter()
    validation_bleu(stepper, sample, max_words)
    seconds = time.perf_counter() - started
    return float(seconds * (len(rows) / len(sample)) ** _TIME_EXPONENT)
