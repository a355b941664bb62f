"""The HTML pages. Each is one file that loads nothing, and its policy lets only our own script run."""

import base64
import hashlib
import inspect
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from flows.reports.changes import change_sentences, change_tables
from flows.reports.charts import Chart, line_chart
from flows.reports.contents import Report
from flows.reports.corpus.entries import place_of
from flows.reports.graph_drawing import to_svg
from flows.reports.predictions import WORST_ROWS, listed_predictions, worst_table
from schemas.runs import CurvePoint, Metrics

# The lines of a series' chart, with their columns in the history.
_TREND_COLUMNS = {"model": "rouge_l", "name": "rouge_l_name", "nearest": "rouge_l_nearest"}

templates = Environment(
    loader=PackageLoader("flows.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals.update(change_sentences=change_sentences, change_tables=change_tables, place_of=place_of)
templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
templates.filters["unindented"] = inspect.cleandoc
templates.filters["count"] = "{:,}".format
templates.filters["score"] = lambda score: "" if score is None else f"{score:.1f}"


def _loss_chart(curve: list[CurvePoint]) -> Chart | None:
    return line_chart({"loss": [(point["step"], point["loss"]) for point in curve]})


def _bleu_chart(curve: list[CurvePoint]) -> Chart | None:
    validations = [(point["step"], point["valid_bleu"]) for point in curve if point["valid_bleu"] is not None]
    return line_chart({"BLEU": validations})


def _length_chart(metrics: Metrics) -> Chart | None:
    lines = {}
    for system in metrics["systems"]:
        scores = [subset["systems"][system]["rouge_l"] for subset in metrics["by_length"].values()]
        lines[system] = list(enumerate(scores))
    return line_chart(lines, x_labels=list(metrics["by_length"]))


def _confidence_chart(metrics: Metrics) -> Chart | None:
    rouge_l = []
    close = []
    for kept in metrics.get("by_confidence", []):
        percent_kept = 100 * kept["rows"] / metrics["rows"]
        rouge_l.append((percent_kept, kept["rouge_l"]))
        close.append((percent_kept, 100 * kept["right"]))
    return line_chart({"ROUGE-L": rouge_l, "% close to the author's": close})


def _policy_hash(script: str) -> str:
    """What the page's content security policy knows the script by."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def report_page(report: Report) -> str:
    script = templates.get_template("search.js.jinja").render()
    return templates.get_template("report.jinja").render(
        report=report,
        metrics=report.metrics,
        loss_chart=_loss_chart(report.training["curve"]),
        bleu_chart=_bleu_chart(report.training["curve"]),
        length_chart=_length_chart(report.metrics),
        confidence_chart=_confidence_chart(report.metrics),
        confidence_table=report.confidence_table(),
        listed=listed_predictions(report.predictions, report.model),
        worst_table=worst_table(report.predictions, report.model),
        worst_rows=WORST_ROWS,
        graph_svg=to_svg(report.graph) if report.graph else None,
        script=script,
        script_hash=_policy_hash(script),
    )


def _trend_chart(runs: Sequence[dict[str, Any]]) -> Chart | None:
    lines = {}
    for line, column in _TREND_COLUMNS.items():
        lines[line] = [(place, run[column]) for place, run in enumerate(runs) if run[column] is not None]
    days = {run["created"].date() for run in runs}
    date_format = "%H:%M" if len(days) == 1 else "%d %b"
    return line_chart(lines, x_labels=[run["created"].strftime(date_format) for run in runs])


def index_page(history: Sequence[dict[str, Any]]) -> str:
    """The page of a whole workspace, from the rows of its history."""
    all_series = []
    for name in sorted({run["series"] for run in history}):
        runs = [run for run in history if run["series"] == name]
        all_series.append({"name": name, "runs": runs, "chart": _trend_chart(runs)})
    return templates.get_template("index.jinja").render(all_series=all_series, script_hash=None)
