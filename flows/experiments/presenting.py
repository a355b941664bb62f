"""From an experiment's outcome to its table and its figure."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flows.experiments.outcome import Outcome
from flows.jobs.evaluate import length_groups
from flows.jobs.workspace import Run
from flows.reports.charts import Point
from flows.reports.figures import Estimate, interval_figure, line_figure
from flows.reports.tables import Table
from she_model.metrics.scoring import METRICS, Scored

_EXAMPLES = 12
_SCORES_NOTE = (
    "Scores are means over the seeds. Brackets hold 95% intervals, and p is that of a paired test against the "
    "first row. Neither counts the variation between seeds: Seeds is their range of ROUGE-L. "
    "Shuffled is the ROUGE-L of the first seed's predictions, each given to another row."
)


class Presentation(NamedTuple):
    table: Table
    # As SVG.
    figure: str


def _score_columns(scored: Scored, baseline: Scored) -> dict[str, Any]:
    intervals = scored.intervals()
    differences = scored.minus(baseline)
    columns: dict[str, Any] = {}
    for metric, score in scored.scores().items():
        low, high = intervals[metric]
        columns[metric] = score
        columns[f"{metric}_low"] = low
        columns[f"{metric}_high"] = high
        columns[f"{metric}_p"] = None if scored is baseline else differences[metric]["p_value"]
    return columns


def _score_cell(record: dict[str, Any], metric: str) -> str:
    """Such as `21.30 (19.8 to 22.8), p = 0.004`."""
    cell = f"{record[metric]:.2f} ({record[f'{metric}_low']:.1f} to {record[f'{metric}_high']:.1f})"
    p_value = record[f"{metric}_p"]
    return cell if p_value is None else f"{cell}, p = {p_value:.3f}"


def _metric_labels(outcome: Outcome) -> list[str]:
    return [METRICS[metric].label for metric in outcome.metrics]


def _scores(outcome: Outcome) -> Presentation:
    baseline = outcome.scored_by_label[outcome.first_label]
    records = []
    cells = []
    estimates = {}
    for label, runs in outcome.runs.items():
        rouge_l_by_seed = [outcome.scored_by_run[run.id].scores()["rouge_l"] for run in runs]
        record: dict[str, Any] = {
            "model": label,
            **_score_columns(outcome.scored_by_label[label], baseline),
            "lowest_seed": min(rouge_l_by_seed),
            "highest_seed": max(rouge_l_by_seed),
            "shuffled": outcome.shuffled_rouge_l(label),
            "minutes": float(np.mean([run.training()["seconds"] for run in runs])) / 60,
        }
        records.append(record)
        scores = [_score_cell(record, metric) for metric in outcome.metrics]
        seed_range = f"{record['lowest_seed']:.1f} to {record['highest_seed']:.1f}"
        cells.append([label, *scores, seed_range, f"{record['shuffled']:.1f}", f"{record['minutes']:.1f}"])
        estimates[label] = Estimate(record["rouge_l_low"], record["rouge_l"], record["rouge_l_high"])
    header = ["Model", *_metric_labels(outcome), "Seeds", "Shuffled", "Minutes"]
    figure = interval_figure(estimates, "ROUGE-L, with its 95% interval")
    return Presentation(Table(header, cells, records, _SCORES_NOTE), figure)


def _length(outcome: Outcome) -> Presentation:
    group_of_row, all_groups = length_groups(outcome.rows["node_count"].to_numpy())
    groups = [group for group in all_groups if (group_of_row == group).any()]
    records = []
    cells = []
    lines: dict[str, list[Point]] = {label: [] for label in outcome.runs}
    for place, group in enumerate(groups):
        is_member = group_of_row == group
        size = int(is_member.sum())
        scored_in_group = {label: scored.on(is_member) for label, scored in outcome.scored_by_label.items()}
        for label, scored in scored_in_group.items():
            columns = _score_columns(scored, scored_in_group[outcome.first_label])
            records.append({"nodes": group, "rows": size, "model": label, **columns})
            scores = [_score_cell(columns, metric) for metric in outcome.metrics]
            cells.append([group, f"{size:,}", label, *scores])
            lines[label].append((place, columns["rouge_l"]))
    header = ["Nodes", "Rows", "Model", *_metric_labels(outcome)]
    note = "Brackets hold 95% intervals, and p is that of a paired test against SHE."
    figure = line_figure(lines, "nodes in the graph", "ROUGE-L", groups)
    return Presentation(Table(header, cells, records, note), figure)


def _validation_curve(run: Run) -> list[Point]:
    """The step and the BLEU of each validation."""
    curve = run.training()["curve"]
    return [(point["step"], point["valid_bleu"]) for point in curve if point["valid_bleu"] is not None]


def _mean_curve(curves: list[list[Point]], steps_per_epoch: int) -> list[Point]:
    """The epoch and the mean BLEU, for as long as every curve goes on."""
    mean_curve = []
    for points in zip(*curves, strict=False):
        step, _ = points[0]
        mean_bleu = float(np.mean([bleu for _, bleu in points]))
        mean_curve.append((step / steps_per_epoch, mean_bleu))
    return mean_curve


def _first_step_reaching(goal: float, curve: list[Point]) -> float:
    return next(step for step, bleu in curve if bleu >= goal)


def _minutes_per_step(run: Run) -> float:
    training = run.training()
    return training["seconds"] / training["steps"] / 60


def _convergence(outcome: Outcome) -> Presentation:
    """The score to reach is the highest that every run reaches."""
    curve_of_run = {run.id: _validation_curve(run) for run in outcome.all_runs}
    goal = min(max(bleu for _, bleu in curve) for curve in curve_of_run.values())
    records = []
    cells = []
    lines = {}
    for label, runs in outcome.runs.items():
        curves = [curve_of_run[run.id] for run in runs]
        steps = np.array([_first_step_reaching(goal, curve) for curve in curves])
        steps_per_epoch = runs[0].plan()["steps_per_pass"]
        costs = {"passes": steps / steps_per_epoch, "minutes": steps * [_minutes_per_step(run) for run in runs]}
        record: dict[str, Any] = {"model": label, "bleu": goal}
        row = [label]
        for unit, by_seed in costs.items():
            record |= {unit: by_seed.mean(), f"{unit}_low": by_seed.min(), f"{unit}_high": by_seed.max()}
            row.append(f"{by_seed.mean():.1f} ({by_seed.min():.1f} to {by_seed.max():.1f})")
        records.append(record)
        cells.append(row)
        lines[label] = _mean_curve(curves, steps_per_epoch)
    note = f"Until a validation BLEU of {goal:.2f}, the highest that every run reached. Brackets hold the seeds' range."
    figure = line_figure(lines, "passes", "Validation BLEU")
    return Presentation(Table(["Model", "Passes", "Minutes"], cells, records, note), figure)


def _examples(outcome: Outcome) -> Presentation:
    """Ids are hashes, so the lowest are a sample that nobody chose."""
    records = []
    cells = []
    for index in np.argsort(outcome.rows["id"].to_pylist())[:_EXAMPLES].tolist():
        (row,) = outcome.rows.slice(index, 1).to_pylist()
        shown = {"function": row["function"], "code": row["code"]}
        records.append(shown | {"model": "Reference", "summary": row["reference"]})
        cells.append([row["function"], "Reference", row["reference"]])
        for label in outcome.runs:
            summary = outcome.summaries_of_first_seed(label)[index]
            records.append(shown | {"model": label, "summary": summary})
            cells.append(["", label, summary])
    note = "A random sample of the test rows, by the first seed. The CSV file has their code."
    return Presentation(Table(["Function", "Model", "Summary"], cells, records, note), _scores(outcome).figure)


_PRESENTERS: dict[str, Callable[[Outcome], Presentation]] = {
    "length": _length,
    "convergence": _convergence,
    "examples": _examples,
}


def present(experiment: str, outcome: Outcome) -> Presentation:
    """An experiment without a form of its own gets a table of scores."""
    presenter = _PRESENTERS.get(experiment, _scores)
    return presenter(outcome)
