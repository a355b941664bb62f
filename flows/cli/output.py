"""How commands print their results."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from flows.cli.options import OutputOptions

if TYPE_CHECKING:
    from flows.jobs.scoring.shipped_scores import ShippedScores
    from schemas.runs import Metrics

# A result is never wrapped or cut to fit a terminal, since a script may read it.
_UNLIMITED_WIDTH = 100_000


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1, default=str))


def print_result(output: OutputOptions, document: object, text: object) -> None:
    """Prints the document under `--json`, and otherwise the text."""
    if output.json:
        print_json(document)
    else:
        print(text)


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.2f}"
    return str(value)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Plain text, with the first column aligned to the left and the others to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    grid.add_column(justify="left")
    for _ in rows[0][1:]:
        grid.add_column(justify="right")
    for row in rows:
        cells = [Text(_cell(value)) for value in row]
        grid.add_row(*cells)
    text = io.StringIO()
    Console(file=text, width=_UNLIMITED_WIDTH, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def scores_table(metrics: "Metrics | ShippedScores") -> str:
    systems = metrics["systems"]
    rows: list[list[object]] = [[f"{metrics['rows']:,} {metrics['split']} rows", *systems]]
    for metric in metrics["labels"]:
        scores = [system_scores[metric] for system_scores in systems.values()]
        rows.append([metric, *scores])
    return table(rows)


def print_scores(output: OutputOptions, metrics: "Metrics", report_page: Path) -> None:
    """Prints each system's scores, and where the report is."""
    print_result(output, metrics, f"{scores_table(metrics)}\n\nRun {metrics['run_id']}: {report_page}")
