import itertools
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.calibrate import usage_of
from flows.jobs.keys.code_keys import scoring_code
from flows.jobs.keys.freshness import has_fresh_scores
from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.scoring.cuts import cut_rows
from flows.jobs.scoring.seen import knows_edited_copies, seen_rows
from flows.jobs.workspace import Run
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, digest, write_record
from schemas.io.parquet import write_table
from schemas.io.progress import Progress
from schemas.runs import Kept, Metrics, Subset
from schemas.settings import Settings, require_free_after_training
from she_model.data.added_nodes import READ_COLUMNS
from she_model.data.streaming import read_split
from she_model.hardware import choose_hardware
from she_model.inference.calibration import RIGHT_ROUGE_L, Answer
from she_model.metrics import meteor_jar
from she_model.metrics.scoring import METRICS, Scored, available_metrics, score_systems
from she_model.model import Model
from she_model.retrieval.reference_systems import NEAREST_COLUMNS, name_summaries, nearest_summaries

log = logging.getLogger("she")

_SHOWN_COLUMNS = ["id", "reference", "language", "repo", "path", "name", "code", "node_count"]
_LENGTH_BOUNDS = (0, 25, 50, 100, 200, 400)


def summarise(run: Run, rows: pa.RecordBatch, settings: Settings) -> tuple[list[Answer], float]:
    """The run's summaries of `rows`, which need `READ_COLUMNS`, and the seconds that the search took."""
    calibration = usage_of(run).calibration_for(settings.search)
    predictor = Model.load(run.model_path).predictor(choose_hardware(settings.hardware))
    started = time.perf_counter()
    ballots = predictor.ballots(rows, settings.search, Progress("summarising", rows.num_rows).advance)
    return [calibration.answers(ballot)[0] for ballot in ballots], time.perf_counter() - started


def _by_confidence(scored: Scored, confidences: NDArray[np.float64]) -> list[Kept]:
    """The scores of the most confident tenth of the rows, of the most confident fifth, and so on."""
    order, rouge_l = np.argsort(-confidences, kind="stable"), scored.statistics["rouge_l"][:, 0]
    return [
        {
            "rows": len(kept),
            "min_confidence": float(confidences[kept[-1]]),
            "mean_confidence": float(confidences[kept].mean()),
            "right": float((rouge_l[kept] >= RIGHT_ROUGE_L).mean()),
            "rouge_l": 100 * float(rouge_l[kept].mean()),
        }
        for kept in (order[:size] for size in sorted({-(-len(order) * tenths // 10) for tenths in range(1, 11)}))
    ]


def length_groups(node_counts: NDArray[np.int32]) -> tuple[NDArray[np.str_], list[str]]:
    """The name of each row's group, and all groups in order."""
    names = [f"{low + 1}-{high}" for low, high in itertools.pairwise(_LENGTH_BOUNDS)] + [f"{_LENGTH_BOUNDS[-1] + 1}+"]
    return np.array(names)[np.searchsorted(_LENGTH_BOUNDS, node_counts) - 1], names


def _subsets(scored: dict[str, Scored], groups: NDArray[np.str_], order: Sequence[str]) -> dict[str, Subset]:
    members = {name: groups == name for name in order}
    return {
        name: {"rows": int(rows.sum()), "systems": {system: each.on(rows).scores() for system, each in scored.items()}}
        for name, rows in members.items()
        if rows.any()
    }


def _evaluate(run: Run, dataset: Dataset, split: str, settings: Settings, folder: Path) -> None:
    started, training, model = time.perf_counter(), run.training(), settings.model.name
    rows = pa.concat_batches(list(read_split(dataset, split, [*_SHOWN_COLUMNS, *READ_COLUMNS])))
    summaries, search_seconds = summarise(run, rows, settings)
    systems: dict[str, Sequence[str]] = {
        model: [summary.text for summary in summaries],
        "name": name_summaries(rows["name"].to_pylist()),
    }
    is_own_data = dataset.manifest["digest"] == run.record["dataset"]["digest"]
    trained_on = dataset if is_own_data else run.dataset()
    if trained_on:
        systems["nearest"] = nearest_summaries(rows, lambda: read_split(trained_on, "train", NEAREST_COLUMNS))
    else:
        log.info("`nearest` is left out: the run's training data is no longer at %s.", run.dataset_path)
    seen = seen_rows([run], dataset, split)
    copies_checked = ["exact", "renamed"]
    if knows_edited_copies(run):
        copies_checked.append("edited")
    names = available_metrics()
    clusters = clusters_of(rows, dataset.manifest["split_by"])
    scored = score_systems(systems, rows["reference"].to_pylist(), names, clusters.of_row)

    languages = np.array(rows["language"].to_pylist())
    length_of_row, lengths = length_groups(rows["node_count"].to_numpy())
    confidences = np.array([summary.confidence for summary in summaries])
    metrics: Metrics = {
        "format_version": FORMAT_VERSION,
        "key": scoring_code(),
        "run_id": run.id,
        "series": run.series,
        "model": model,
        "split": split,
        "rows": len(seen),
        "rows_unseen": int((~seen).sum()),
        "copies_checked": copies_checked,
        "resampled": clusters.resampled,
        "cut": cut_rows(dataset, settings.model),
        "systems": {system: each.scores() for system, each in scored.items()},
        "systems_unseen": {system: each.on(~seen).scores() for system, each in scored.items()},
        "intervals": {system: each.intervals() for system, each in scored.items()},
        "intervals_unseen": {system: each.on(~seen).intervals() for system, each in scored.items()},
        "differences": {system: scored[model].minus(each) for system, each in scored.items() if system != model},
        "by_language": _subsets(scored, languages, sorted(set(languages.tolist()))),
        "by_length": _subsets(scored, length_of_row, lengths),
        "by_confidence": _by_confidence(scored[model], confidences) if confidences.any() else [],
        "labels": {name: METRICS[name].label for name in names},
        "signatures": {name: METRICS[name].signature for name in names},
        "search": asdict(settings.search),
        "dataset": dataset.manifest,
        "training": {"steps": training["steps"], "examples_seen": training["examples_seen"]},
        "timing": {
            "preprocess": run.record["preprocess_seconds"],
            "train": training["seconds"],
            "evaluate": time.perf_counter() - started,
            "train_examples_per_second": training["examples_per_second"],
            "decode_words_per_second": sum(len(summary.copied) for summary in summaries) / search_seconds,
        },
    }
    copied = pa.array([summary.copied for summary in summaries], pa.list_(pa.bool_()))
    # `name` is also a system, which gets the column.
    shown = {"function" if name == "name" else name: rows[name] for name in _SHOWN_COLUMNS}
    predictions = pa.table(shown | {"seen": seen, **systems, "confidence": confidences, "copied": copied})
    write_table(folder / "predictions.parquet", predictions)
    write_record(folder / "metrics.json", metrics)


def evaluate(run: Run, on: Dataset | None = None, settings: Settings | None = None, split: str = "test") -> Path:
    """Scores the run, and returns the folder of the results: the run's own, unless the data or the settings differ.

    Stored scores are kept until the scoring changes or has more to offer, and for good once their dataset is gone.
    """
    run.training()
    settings = settings or run.settings
    asked = settings.flat()
    require_free_after_training(key for key, value in run.settings.flat().items() if asked[key] != value)
    data = on.manifest["digest"] if on else run.record["dataset"]["digest"]
    is_own = data == run.record["dataset"]["digest"] and settings == run.settings and split == "test"
    folder = run.path if is_own else run.path / "evaluations" / digest(data, asked, split)
    with run.workspace.lock(f"run-{run.id}", f"another job that is working on run {run.id}"):
        if has_fresh_scores(run, folder):
            return folder
        dataset = on or run.dataset()
        if dataset is None:
            if not (folder / "metrics.json").exists():
                raise SheError(f"The dataset at {run.dataset_path} was removed or replaced. Name one with --on.")
            log.warning("These are the stored scores: the dataset at %s was removed or replaced.", run.dataset_path)
            return folder
        if not dataset.rows(split):
            raise SheError(f"{dataset.path} has no {split} rows. Name another --split, or a dataset with --on.")
        meteor_jar.start_early()
        _evaluate(run, dataset, split, settings, folder)
    return folder
