"""`usage.json`: all that a trained model needs, beside its weights, to describe new code."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pyarrow as pa

from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.files import FORMAT_VERSION, read_record, write_record
from schemas.settings import SearchSettings, Settings
from she_model.calibration import Calibration, fit_choice, fit_confidence, rouge_l
from she_model.choice import PLAIN_WEIGHTS, Ballot
from she_model.prediction import Predictor
from she_model.spelling import usual_spellings
from she_model.streaming import read_split, validation_sample

USAGE = "usage.json"
_CALIBRATION_ROWS = 1000
_SPELLING_ROWS = 100_000


@dataclass(frozen=True)
class Usage:
    search: SearchSettings
    # Those of the training rows.
    languages: list[str]
    calibration: Calibration = field(default_factory=Calibration)
    spellings: dict[str, str] = field(default_factory=dict)
    # The rows that calibrated the confidence, and the model's score on them.
    validation_rows: int = 0
    validation_rouge_l: float | None = None

    @classmethod
    def load(cls, folder: Path) -> "Usage":
        record = read_record(folder / USAGE)
        del record["format_version"]
        try:
            search = Settings().updated({"search": record.pop("search")}).search
            return cls(search, calibration=Calibration(**record.pop("calibration")), **record)
        except (KeyError, TypeError) as error:
            raise SheError(f"{folder / USAGE} is damaged. Delete it if it is a run's, or else export again.") from error

    def save(self, folder: Path) -> None:
        write_record(folder / USAGE, {"format_version": FORMAT_VERSION, **asdict(self)})

    def calibration_for(self, search: SearchSettings) -> Calibration:
        """Another search keeps the weights that were fitted, as far as they apply."""
        choice = (self.calibration.choice or list(PLAIN_WEIGHTS)) if search.consensus else None
        return Calibration(choice, self.calibration.confidence)


def _summaries(dataset: Dataset) -> Iterator[str]:
    every = -(-dataset.rows("train") // _SPELLING_ROWS)
    for batch in read_split(dataset, "train", ["summary"]):
        yield from batch["summary"].to_pylist()[::every]


def measure_usage(predictor: Predictor, search: SearchSettings, dataset: Dataset) -> Usage:
    """The half of `valid` that chose the checkpoint also fits the choice, and the other half fits the confidence."""

    def judged(rows: pa.RecordBatch | None) -> tuple[list[Ballot], list[str]]:
        return (predictor.ballots(rows, search), rows["reference"].to_pylist()) if rows else ([], [])

    choosing, holdout = (
        validation_sample(dataset, predictor.context.columns, _CALIBRATION_ROWS, half) for half in (False, True)
    )
    ballots, references = judged(choosing if search.consensus or not holdout else None)
    choice = (fit_choice(ballots, references) if ballots else list(PLAIN_WEIGHTS)) if search.consensus else None
    if holdout:  # Published splits have none.
        ballots, references = judged(holdout)
    calibration = Calibration(choice, fit_confidence(ballots, references, choice))
    texts = [calibration.answers(ballot)[0].text for ballot in ballots]
    score = 100 * float(rouge_l(texts, references).mean()) if ballots else None
    languages = sorted(dataset.manifest["splits"]["train"]["languages"])
    return Usage(search, languages, calibration, usual_spellings(_summaries(dataset)), len(ballots), score)
