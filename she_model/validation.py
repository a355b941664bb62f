"""The score that chooses a checkpoint, and what it costs."""

import time

import pyarrow as pa
import pyarrow.compute as pc

from schemas.settings import SearchSettings
from she_model.context import Context
from she_model.metrics.bleu import BLEU
from she_model.prediction import Predictor
from she_model.training.stepper import Stepper

_TIMED_ROWS = 32


def validation_bleu(stepper: Stepper, context: Context, rows: pa.RecordBatch, max_words: int) -> float:
    """By greedy search, so that the weights don't depend on the settings for search."""
    predictor = Predictor(stepper.model, stepper.vocabulary, context, stepper.hardware)
    predictions = [summary.text for summary in predictor.summarise(rows, SearchSettings(beam=1, max_words=max_words))]
    return 100 * float(BLEU.finish(BLEU.statistics(predictions, rows["reference"].to_pylist()).sum(0)))


def validation_seconds(stepper: Stepper, context: Context, rows: pa.RecordBatch | None) -> float:
    if rows is None:
        return 0.0
    # An untrained model never stops by itself, so the search is cut at a typical length.
    sample, words = rows[:_TIMED_ROWS], pc.mean(pc.count_substring(rows["reference"], " ")).as_py()
    started = time.perf_counter()
    validation_bleu(stepper, context, sample, min(round(words) + 1, stepper.settings.train.max_words))
    # A larger sample has batches of more even length, which cost less for each row.
    return float((time.perf_counter() - started) * (len(rows) / len(sample)) ** 0.8)
