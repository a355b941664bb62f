"""Writes an experiment's table, figure and record."""

from pathlib import Path

import pyarrow as pa

from flows.experiments.catalogue import EXPERIMENTS
from flows.experiments.outcome import Outcome, Runs
from flows.experiments.presenting import present
from flows.reports.spreadsheet import to_csv
from flows.reports.tables import to_latex, to_markdown
from flows.reports.wording import clusters_in_words
from schemas.io.files import FORMAT_VERSION, atomic_folder, write_record, write_text

_WITHOUT_INTERVALS = ("convergence", "examples")


def _conditions(name: str, outcome: Outcome, seeds: list[int]) -> str:
    """The sentences that open the table's note."""
    steps = {run.training()["planned_steps"] for run in outcome.all_runs}
    length = f"{min(steps):,} steps each" if len(steps) == 1 else "each model at its own length"
    series = outcome.all_runs[0].series
    conditions = f"{series}: {len(outcome.rows):,} test rows, {length}, seeds {', '.join(map(str, seeds))}."
    if name not in _WITHOUT_INTERVALS:
        conditions += f" Intervals and tests resample {clusters_in_words(outcome.clusters.resampled)}."
    return conditions


def write_results(folder: Path, name: str, runs: Runs) -> None:
    """`name` is the experiment's. The folder appears whole or not at all."""
    outcome = Outcome(runs)
    seeds = [run.settings.train.seed for run in runs[outcome.first_label]]
    table, figure = present(name, outcome)
    table = table._replace(note=f"{_conditions(name, outcome, seeds)} {table.note}")
    title = EXPERIMENTS[name].title
    record = {
        "format_version": FORMAT_VERSION,
        "experiment": name,
        "seeds": seeds,
        "runs": {label: [run.id for run in variant_runs] for label, variant_runs in runs.items()},
        "rows": table.records,
        "resampled": outcome.clusters.resampled,
    }
    with atomic_folder(folder) as scratch:
        write_text(scratch / "table.md", to_markdown(title, table))
        write_text(scratch / "table.tex", to_latex(title, table))
        write_text(scratch / "table.csv", to_csv(pa.Table.from_pylist(table.records)))
        write_text(scratch / "figure.svg", figure)
        write_record(scratch / "results.json", record)
