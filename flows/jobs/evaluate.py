"""Scores a run's summaries of one split, beside those of the reference systems."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from flows.jobs.keys.code_keys import scoring_code
from flows.jobs.keys.freshness import MAX_BASE_ROWS, base_beside, has_fresh_scores
from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.scoring.cuts import cut_rows
from flows.jobs.scoring.seen import keys_of_run, knows_edited_copies, seen_rows
from flows.jobs.scoring.shipped_scores import cached_summaries, seen_by
from flows.jobs.scoring.summaries import summarise
from flows.jobs.storage.model_folders import model_id
from flows.jobs.storage.results import Results
from flows.jobs.storage.series import Series
from flows.jobs.storage.shipped import BASE
from flows.jobs.train import read_model
from flows.jobs.workspace import Run
from schemas.arithmetic import ceil_div
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, digest
from schemas.runs import Kept, Metrics, Subset
from schemas.settings import Settings, require_free_after_training
from she_model.confidence.checker import CHECKED_COLUMNS, base_checker
from she_model.data.streaming import read_split
from she_model.hardware import choose_hardware
from she_model.metrics import meteor_jar
from she_model.metrics.scoring import METRICS, Scored, available_metrics, score_systems
from she_model.retrieval.reference_systems import NEAREST_COLUMNS, name_summaries, nearest_summaries

log = logging.getLogger("she")

_SHOWN_COLUMNS = ["id", "reference", "language", "repo", "path", "line", "class_name", "name", "code", "node_count"]
# From this ROUGE-L on, a summary counts as agreeing with its author's.
_RIGHT_ROUGE_L = 0.4
_LENGTH_BOUNDS = (0, 25, 50, 100, 200, 400)
_MOST_REPOSITORIES = 200


def _by_confidence(scored: Scored, confidences: NDArray[np.float64]) -> list[Kept]:
    """The scores of the most confident tenth of the rows, of the most confident fifth, and so on."""
    order = np.argsort(-confidences, kind="stable")
    rouge_l = scored.statistics["rouge_l"][:, 0]
    sizes = {ceil_div(len(order) * tenths, 10) for tenths in range(1, 11)}
    shares: list[Kept] = []
    for size in sorted(sizes):
        kept = order[:size]
        shares.append(
            {
                "rows": len(kept),
                "min_confidence": float(confidences[kept[-1]]),
                "mean_confidence": float(confidences[kept].mean()),
                "right": float((rouge_l[kept] >= _RIGHT_ROUGE_L).mean()),
                "rouge_l": 100 * float(rouge_l[kept].mean()),
            }
        )
    return shares


def length_groups(node_counts: NDArray[np.int32]) -> tuple[NDArray[np.str_], list[str]]:
    """The name of each row's group, and all groups in order."""
    names = [f"{low + 1}-{high}" for low, high in itertools.pairwise(_LENGTH_BOUNDS)]
    names.append(f"{_LENGTH_BOUNDS[-1] + 1}+")
    group_of_row = np.searchsorted(_LENGTH_BOUNDS, node_counts) - 1
    return np.array(names)[group_of_row], names


def _subsets(scored: dict[str, Scored], groups: NDArray[np.str_], order: Sequence[str]) -> dict[str, Subset]:
    members = {name: groups == name for name in order}
    return {
        name: {"rows": int(rows.sum()), "systems": {system: each.on(rows).scores() for system, each in scored.items()}}
        for name, rows in members.items()
        if rows.any()
    }


def _reference_systems(run: Run, dataset: Dataset, rows: pa.RecordBatch) -> dict[str, Sequence[str]]:
    """The summaries of the systems that learn nothing, which the model is shown beside."""
    systems: dict[str, Sequence[str]] = {"name": name_summaries(rows["name"].to_pylist())}
    is_own_data = dataset.manifest["digest"] == run.record["dataset"]["digest"]
    trained_on = dataset if is_own_data else run.dataset()
    if trained_on:
        systems["nearest"] = nearest_summaries(rows, lambda: read_split(trained_on, "train", NEAREST_COLUMNS))
    else:
        log.info("`nearest` is left out: the run's training data is no longer at %s.", run.dataset_path)
    return systems


def _evaluate(run: Run, dataset: Dataset, split: str, settings: Settings, results: Results, beside_base: bool) -> None:
    started = time.perf_counter()
    training = run.training()
    model, profile = read_model(run)
    model_name = settings.model.name
    columns = [*_SHOWN_COLUMNS, *NEAREST_COLUMNS, *CHECKED_COLUMNS, *model.inputs.columns]
    rows = pa.concat_batches(list(read_split(dataset, split, columns)))
    summaries = summarise(model, profile, rows, settings)
    systems = {model_name: summaries.texts, **_reference_systems(run, dataset, rows)}
    base = base_beside(len(rows)) if beside_base else None
    if base:
        cache = Series(run.workspace, run.series).base_summaries_path
        systems[BASE] = cached_summaries(base, dataset, split, settings.hardware, cache)
    elif beside_base and len(rows) > MAX_BASE_ROWS:
        log.info("`base` is left out on so many rows. `she evaluate base --on DATASET` scores it.")
    seen = seen_rows([run], dataset, split)
    copies_checked = ["exact", "renamed"]
    if knows_edited_copies(run):
        copies_checked.append("edited")
    names = available_metrics()
    clusters = clusters_of(rows, dataset.manifest["split_by"])
    scored = score_systems(systems, rows["reference"].to_pylist(), names, clusters.of_row)

    languages = np.array(rows["language"].to_pylist())
    repositories = np.array(rows["repo"].to_pylist())
    largest_repositories = [repo for repo, _ in Counter(repositories.tolist()).most_common(_MOST_REPOSITORIES)]
    length_of_row, lengths = length_groups(rows["node_count"].to_numpy())
    checker = base_checker(choose_hardware(settings.hardware))
    confidences = checker.confidences(rows, summaries.answers, profile.calibration_for(settings.search).truth)
    words = sum(len(answer.copied) for answer in summaries.answers)
    own = scored[model_name]
    metrics: Metrics = {
        "format_version": FORMAT_VERSION,
        "key": scoring_code(),
        "run_id": run.id,
        "series": run.series,
        "model": model_name,
        "split": split,
        "rows": len(seen),
        "rows_unseen": int((~seen).sum()),
        "copies_checked": copies_checked,
        "resampled": clusters.resampled,
        "systems": {system: each.scores() for system, each in scored.items()},
        "systems_unseen": {system: each.on(~seen).scores() for system, each in scored.items()},
        "intervals": {system: each.intervals() for system, each in scored.items()},
        "intervals_unseen": {system: each.on(~seen).intervals() for system, each in scored.items()},
        "differences": {system: own.minus(each) for system, each in scored.items() if system != model_name},
        "by_language": _subsets(scored, languages, sorted(set(languages.tolist()))),
        "by_repository": _subsets(scored, repositories, largest_repositories),
        "by_length": _subsets(scored, length_of_row, lengths),
        "by_confidence": _by_confidence(own, confidences) if confidences.any() else [],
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
            "decode_words_per_second": words / summaries.search_seconds,
        },
    }
    if base:
        metrics["base"] = {"id": model_id(base), "rows_seen": int(seen_by(base, dataset, split).sum())}
    keys = keys_of_run(run)
    if not keys.is_complete:
        metrics["inherited_keys"] = "missing"
    elif keys.is_short().any():
        metrics["inherited_keys"] = "short"
    limit = model.inputs.limit()
    if limit:
        metrics["cut"] = cut_rows(dataset, limit)

    # `name` is also a system, which gets the column.
    shown = {"function" if name == "name" else name: rows[name] for name in _SHOWN_COLUMNS}
    copied = pa.array([answer.copied for answer in summaries.answers], pa.list_(pa.bool_()))
    predictions = pa.table(shown | {"seen": seen, **systems, "confidence": confidences, "copied": copied})
    predictions = predictions.append_column("rouge_l", pa.array(100 * own.statistics["rouge_l"][:, 0]))
    results.save_scores(metrics, predictions)


def evaluate(
    run: Run,
    on: Dataset | None = None,
    settings: Settings | None = None,
    split: str = "test",
    *,
    beside_base: bool = True,
) -> Path:
    """Scores the run, and returns the folder of the results: the run's own, unless the data or the settings differ.

    Stored scores are kept until the scoring changes or has more to offer, and for good once their dataset is gone.
    """
    run.require_trained()
    settings = settings or run.settings
    asked = settings.flat()
    require_free_after_training(key for key, value in run.settings.flat().items() if asked[key] != value)
    data = on.manifest["digest"] if on else run.record["dataset"]["digest"]
    is_own = data == run.record["dataset"]["digest"] and settings == run.settings and split == "test"
    results = run.results() if is_own else run.other_results(digest(data, asked, split))
    with run.lock():
        if has_fresh_scores(run, results.path, beside_base):
            return results.path
        dataset = on or run.dataset()
        if dataset is None:
            if not results.has_scores:
                raise SheError(f"The dataset at {run.dataset_path} was removed or replaced. Name one with --on.")
            log.warning("These are the stored scores: the dataset at %s was removed or replaced.", run.dataset_path)
            return results.path
        if not dataset.rows(split):
            raise SheError(f"{dataset.path} has no {split} rows. Name another --split, or a dataset with --on.")
        meteor_jar.start_early()
        _evaluate(run, dataset, split, settings, results, beside_base)
    return results.path
