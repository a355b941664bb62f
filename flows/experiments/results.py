"""From an experiment's runs to its table and its figure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from flows.experiments.catalogue import EXPERIMENTS
from flows.jobs.evaluate import length_groups
from flows.jobs.scoring.clusters import clusters_of
from flows.jobs.workspace import Run
from flows.reports.figures import interval_figure, line_figure
from flows.reports.spreadsheet import to_csv
from flows.reports.tables import Table, to_latex, to_markdown
from flows.reports.wording import clusters_in_words
from schemas.io.files import FORMAT_VERSION, atomic_folder, read_record, write_record, write_text
from she_model.metrics.scoring import METRICS, Scored, available_metrics, score_systems

Runs = dict[str, list[Run]]
_EXAMPLES = 12
_UNCERTAINTY = (
    "Scores are means over the seeds. Brackets hold 95% intervals, and p is that of a paired test against the "
    "first row. Neither counts the variation between seeds: Seeds is their range of ROUGE-L."
)


class _Outcome:
    def __init__(self, runs: Runs) -> None:
        self.runs, self.first = runs, next(iter(runs))
        tables = {run.id: run.predictions() for each in runs.values() for run in each}
        self.rows: pa.Table = next(iter(tables.values()))
        self.texts = {
            run.id: tables[run.id][run.metrics()["model"]].to_pylist() for each in runs.values() for run in each
        }
        self.metrics = ["bleu", "rouge_l", "meteor_1_5" if "meteor_1_5" in available_metrics() else "meteor"]
        self.clusters = clusters_of(self.rows, runs[self.first][0].record["dataset"]["split_by"])
        self.by_run = score_systems(self.texts, self.rows["reference"].to_pylist(), self.metrics)
        self.scored = {label: self._over_seeds(each) for label, each in runs.items()}

    def _over_seeds(self, runs: list[Run]) -> Scored:
        """A row's statistics add up over the seeds, so one resampling serves their mean."""
        sums = {name: np.sum([self.by_run[run.id].statistics[name] for run in runs], 0) for name in self.metrics}
        return Scored(sums, self.clusters.of_row)

    def shuffled_rouge_l(self, label: str) -> float:
        """Of the first seed's predictions, each given to another row. A model that ignores its input scores no more."""
        texts = self.texts[self.runs[label][0].id]
        shuffled = [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]
        scored = score_systems({label: shuffled}, self.rows["reference"].to_pylist(), ["rouge_l"])
        return scored[label].scores()["rouge_l"]


def _score_columns(scored: Scored, baseline: Scored) -> dict[str, Any]:
    scores, intervals, differences = scored.scores(), scored.intervals(), scored.minus(baseline)
    columns: dict[str, Any] = {}
    for name, score in scores.items():
        p_value = None if scored is baseline else differences[name]["p_value"]
        columns |= {
            name: score,
            f"{name}_low": intervals[name][0],
            f"{name}_high": intervals[name][1],
            f"{name}_p": p_value,
        }
    return columns


def _score_cells(record: dict[str, Any], metrics: list[str]) -> list[str]:
    def cell(name: str) -> str:
        test = "" if record[f"{name}_p"] is None else f", p = {record[f'{name}_p']:.3f}"
        return f"{record[name]:.2f} ({record[f'{name}_low']:.1f} to {record[f'{name}_high']:.1f}){test}"

    return list(map(cell, metrics))


def _scores(outcome: _Outcome) -> tuple[Table, str]:
    records, cells = list[dict[str, Any]](), []
    for label, runs in outcome.runs.items():
        by_seed = [outcome.by_run[run.id].scores()["rouge_l"] for run in runs]
        record = {"model": label} | _score_columns(outcome.scored[label], outcome.scored[outcome.first])
        record |= {
            "lowest_seed": min(by_seed),
            "highest_seed": max(by_seed),
            "shuffled": outcome.shuffled_rouge_l(label),
        }
        record["minutes"] = float(np.mean([run.training()["seconds"] for run in runs])) / 60
        records.append(record)
        others = f"{min(by_seed):.1f} to {max(by_seed):.1f}", f"{record['shuffled']:.1f}", f"{record['minutes']:.1f}"
        cells.append([label, *_score_cells(record, outcome.metrics), *others])
    header = ["Model", *(METRICS[name].label for name in outcome.metrics), "Seeds", "Shuffled", "Minutes"]
    note = f"{_UNCERTAINTY} Shuffled is the ROUGE-L of the first seed's predictions, each given to another row."
    points = {each["model"]: (each["rouge_l_low"], each["rouge_l"], each["rouge_l_high"]) for each in records}
    return Table(header, cells, records, note), interval_figure(points, "ROUGE-L, with its 95% interval")


def _length(outcome: _Outcome) -> tuple[Table, str]:
    groups, order = length_groups(outcome.rows["node_count"].to_numpy())
    present, records = [name for name in order if (groups == name).any()], list[dict[str, Any]]()
    for name in present:
        parts = {label: scored.on(groups == name) for label, scored in outcome.scored.items()}
        for label, part in parts.items():
            size = int((groups == name).sum())
            records.append({"nodes": name, "rows": size, "model": label} | _score_columns(part, parts[outcome.first]))
    cells = [
        [each["nodes"], f"{each['rows']:,}", each["model"], *_score_cells(each, outcome.metrics)] for each in records
    ]
    header = ["Nodes", "Rows", "Model", *(METRICS[name].label for name in outcome.metrics)]
    lines = {
        label: list(enumerate(each["rouge_l"] for each in records if each["model"] == label)) for label in outcome.runs
    }
    note = "Brackets hold 95% intervals, and p is that of a paired test against SHE."
    return Table(header, cells, records, note), line_figure(lines, "nodes in the graph", "ROUGE-L", present)


def _convergence(outcome: _Outcome) -> tuple[Table, str]:
    """The score to reach is the highest that every run reaches."""
    curves = {
        run.id: [
            (point["step"], point["valid_bleu"]) for point in run.training()["curve"] if point["valid_bleu"] is not None
        ]
        for runs in outcome.runs.values()
        for run in runs
    }
    goal = min(max(bleu for _, bleu in curve) for curve in curves.values())
    records, cells, lines = [], [], {}
    for label, runs in outcome.runs.items():
        steps = np.array([next(step for step, bleu in curves[run.id] if bleu >= goal) for run in runs])
        steps_per_pass = read_record(runs[0].path / "plan.json")["steps_per_pass"]
        minutes_a_step = [run.training()["seconds"] / run.training()["steps"] / 60 for run in runs]
        record, row = {"model": label, "bleu": goal}, [label]
        for name, values in (("passes", steps / steps_per_pass), ("minutes", steps * minutes_a_step)):
            record |= {name: values.mean(), f"{name}_low": values.min(), f"{name}_high": values.max()}
            row.append(f"{values.mean():.1f} ({values.min():.1f} to {values.max():.1f})")
        records.append(record)
        cells.append(row)
        shared = zip(*(curves[run.id] for run in runs), strict=False)
        lines[label] = [
            (points[0][0] / steps_per_pass, float(np.mean([bleu for _, bleu in points]))) for points in shared
        ]
    note = f"Until a validation BLEU of {goal:.2f}, the highest that every run reached. Brackets hold the seeds' range."
    return Table(["Model", "Passes", "Minutes"], cells, records, note), line_figure(lines, "passes", "Validation BLEU")


def _examples(outcome: _Outcome) -> tuple[Table, str]:
    """Ids are hashes, so the lowest are a sample that nobody chose."""
    records = []
    for row in np.argsort(outcome.rows["id"].to_pylist())[:_EXAMPLES].tolist():
        shown = {name: outcome.rows[name][row].as_py() for name in ("function", "code", "reference")}
        texts = {"Reference": shown.pop("reference")}
        texts |= {label: outcome.texts[runs[0].id][row] for label, runs in outcome.runs.items()}
        records += [shown | {"model": label, "summary": text} for label, text in texts.items()]
    cells = [[each["function"] * (each["model"] == "Reference"), each["model"], each["summary"]] for each in records]
    note = "A random sample of the test rows, by the first seed. The CSV file has their code."
    return Table(["Function", "Model", "Summary"], cells, records, note), _scores(outcome)[1]


_PRESENTERS: dict[str, Callable[[_Outcome], tuple[Table, str]]] = {
    "length": _length,
    "convergence": _convergence,
    "examples": _examples,
}


def write_results(folder: Path, name: str, runs: Runs) -> None:
    outcome = _Outcome(runs)
    (table, figure), first = _PRESENTERS.get(name, _scores)(outcome), runs[outcome.first]
    seeds, title = [run.settings.train.seed for run in first], EXPERIMENTS[name].title
    steps = {run.training()["planned_steps"] for each in runs.values() for run in each}
    length = f"{min(steps):,} steps each" if len(steps) == 1 else "each model at its own length"
    facts = f"{first[0].series}: {len(outcome.rows):,} test rows, {length}, seeds {', '.join(map(str, seeds))}."
    if name not in ("convergence", "examples"):
        facts += f" Intervals and tests resample {clusters_in_words(outcome.clusters.resampled)}."
    table = table._replace(note=f"{facts} {table.note}")
    with atomic_folder(folder) as scratch:
        write_text(scratch / "table.md", to_markdown(title, table))
        write_text(scratch / "table.tex", to_latex(title, table))
        write_text(scratch / "table.csv", to_csv(pa.Table.from_pylist(table.records)))
        write_text(scratch / "figure.svg", figure)
        run_ids = {label: [run.id for run in each] for label, each in runs.items()}
        record: dict[str, object] = {"experiment": name, "seeds": seeds, "runs": run_ids, "rows": table.records}
        record["resampled"] = outcome.clusters.resampled
        write_record(scratch / "results.json", {"format_version": FORMAT_VERSION, **record})
