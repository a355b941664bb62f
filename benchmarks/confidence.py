"""Fits the confidence to the labels of sheets from `truth.py`.

    python -m benchmarks.confidence KEY.json=LABELS_FOLDER...
    python -m benchmarks.confidence KEY.json=LABELS_FOLDER... --own SYSTEM=MODEL_FOLDER

The first writes the checker's weights, which serve every model. Run it whenever the base or the evidence changes. The
second adds weights for one model's own evidence to its folder, from the labels of its answers. Both print how good the
most confident summaries are, each judged by weights that were fitted without its project.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.truth import LABELS, named, print_table, read_labels, share
from flows.jobs.storage.model_folders import model_id
from schemas.dataset import ROW
from schemas.settings import HardwareSettings
from she_model.confidence import checker
from she_model.confidence.regression import fit_weights, logits, sigmoid
from she_model.hardware import choose_hardware
from she_model.inference.prediction import Predictor
from she_model.inference.profile import InferenceProfile
from she_model.metrics.metric import Floats
from she_model.model import Candidate, load_model

L2_PENALTY = 2.0
# There are hundreds of states, and each says little.
STATE_L2_PENALTY = 500.0
THRESHOLDS = (0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5, 0.0)


class Labelled(NamedTuple):
    system: str
    project: str
    # Its function's columns.
    row: dict[str, Any]
    summary: Candidate
    label: str


def read_sheet(key_file: str, labels_folder: str) -> Iterator[Labelled]:
    key = json.loads(Path(key_file).read_text(encoding="utf-8"))
    answers = [answer for answer in key["answers"] if answer["candidate"]]
    labels = read_labels(sorted(Path(labels_folder).glob("*.txt")), {answer["candidate"] for answer in answers})
    rows = {row["function"]: row for row in key["functions"]}
    for answer in answers:
        summary = Candidate.of_sentence(answer["summary"], 0.0)
        yield Labelled(
            answer["system"], answer["project"], rows[answer["function"]], summary, labels[answer["candidate"]]
        )


def rows_of(answers: Sequence[Labelled]) -> pa.RecordBatch:
    columns = [ROW.field(name) for name in ("code", *checker.CHECKED_COLUMNS)]
    return pa.RecordBatch.from_pylist([answer.row for answer in answers], pa.schema(columns))


def fitted(features: Floats, answers: Sequence[Labelled], penalties: list[float]) -> list[float]:
    """The weights for all answers, after a table for each system of how weights for the other projects do."""
    labels = np.array([answer.label for answer in answers])
    projects = np.array([answer.project for answer in answers])
    systems = np.array([answer.system for answer in answers])
    if len(set(projects)) < 2:
        sys.exit("The labelled answers must come from at least two projects.")
    is_good = (labels == "good").astype(np.float64)
    confidences = np.zeros(len(answers))
    for project in set(projects):
        is_left_out = projects == project
        weights = fit_weights(features[~is_left_out], is_good[~is_left_out], penalties)
        confidences[is_left_out] = sigmoid(logits(features[is_left_out], weights))

    table = []
    for system in sorted(set(systems)):
        for threshold in THRESHOLDS:
            kept = labels[(systems == system) & (confidences >= threshold)]
            coverage = len(kept) / np.sum(systems == system)
            shares = [share(int(np.sum(kept == label)), len(kept)) for label in LABELS]
            table.append([system, f"{threshold:g}", str(len(kept)), f"{coverage:.0%}", *shares])
    print_table(["System", "Confidence, at least"], table)
    return fit_weights(features, is_good, penalties)


def fit_checker(answers: Sequence[Labelled]) -> None:
    reader = checker.base_checker(choose_hardware(HardwareSettings()))
    features = reader.features(rows_of(answers), [answer.summary for answer in answers])
    penalties = [L2_PENALTY] * features.named.shape[1] + [STATE_L2_PENALTY] * features.states.shape[1]
    weights = [float(f"{weight:.5g}") for weight in fitted(np.hstack(features), answers, penalties)]
    highest = (np.ceil(100 * features.named.max(0)) / 100).tolist()
    record = {"base": model_id(checker.BASE_FOLDER), "labels": len(answers), "highest": highest, "weights": weights}
    checker.WEIGHTS_FILE.write_text(json.dumps(record) + "\n", encoding="utf-8")


def with_own_evidence(answers: Sequence[Labelled], folder: Path) -> list[Labelled]:
    """The model writes its summaries again. Any that comes out differently has no label, and is left out."""
    profile = InferenceProfile.load(folder)
    predictor = Predictor(load_model(folder), choose_hardware(HardwareSettings()))
    candidate_sets = predictor.candidate_sets(rows_of(answers), profile.search)
    summaries = [profile.calibration.answers(each)[0] for each in candidate_sets]
    pairs = zip(answers, summaries, strict=True)
    return [answer._replace(summary=summary) for answer, summary in pairs if summary.words == answer.summary.words]


def fit_own(answers: Sequence[Labelled], folder: Path) -> None:
    summaries = [answer.summary for answer in answers]
    log_odds = checker.base_checker(choose_hardware(HardwareSettings())).log_odds(rows_of(answers), summaries)
    features = checker.own_features(log_odds, summaries)
    weights = fitted(features, answers, [L2_PENALTY] * features.shape[1])
    profile = InferenceProfile.load(folder)
    replace(profile, calibration=replace(profile.calibration, truth=weights)).save(folder)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sheets", nargs="+", type=named, metavar="KEY.json=LABELS_FOLDER")
    parser.add_argument("--own", type=named, metavar="SYSTEM=MODEL_FOLDER")
    options = parser.parse_args(arguments)
    answers = [answer for sheet in options.sheets for answer in read_sheet(*sheet)]
    if options.own:
        system, folder = options.own
        own_answers = [answer for answer in answers if answer.system == system]
        fit_own(with_own_evidence(own_answers, Path(folder)), Path(folder))
    else:
        fit_checker(answers)


if __name__ == "__main__":
    main()
