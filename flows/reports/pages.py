"""The HTML pages. Each is one file that loads nothing, and its policy lets only our own script run."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from flows.reports.charts import line_chart
from flows.reports.contents import Report
from flows.reports.graph_drawing import to_svg

MAX_PREDICTIONS = 1000
_MAX_CODE_CHARACTERS = 1500

templates = Environment(
    loader=PackageLoader("flows.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["count"] = "{:,}".format
templates.filters["score"] = lambda score: "" if score is None else f"{score:.1f}"


def report_page(report: Report) -> str:
    metrics, curve = report.metrics, report.training["curve"]
    script = templates.get_template("search.js.jinja").render()
    by_length = list(metrics["by_length"].values())
    by_confidence = metrics.get("by_confidence", [])
    every = -(-len(report.predictions) // MAX_PREDICTIONS)
    return templates.get_template("report.jinja").render(
        report=report,
        metrics=metrics,
        loss_chart=line_chart({"loss": [(point["step"], point["loss"]) for point in curve]}),
        bleu_chart=line_chart({"BLEU": [(p["step"], p["valid_bleu"]) for p in curve if p["valid_bleu"] is not None]}),
        length_chart=line_chart(
            {s: [(x, part["systems"][s]["rouge_l"]) for x, part in enumerate(by_length)] for s in metrics["systems"]},
            list(metrics["by_length"]),
        ),
        confidence_chart=line_chart(
            {
                "ROUGE-L": [(100 * kept["rows"] / metrics["rows"], kept["rouge_l"]) for kept in by_confidence],
                "% right": [(100 * kept["rows"] / metrics["rows"], 100 * kept["right"]) for kept in by_confidence],
            }
        ),
        confidence_table=report.confidence_table(),
        predictions=report.predictions.sort_by("id")[::every].to_pylist(),
        code_limit=_MAX_CODE_CHARACTERS,
        graph_svg=report.graph and to_svg(report.graph),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def index_page(history: Sequence[dict[str, Any]]) -> str:
    series = []
    for name in sorted({run["series"] for run in history}):
        runs = [run for run in history if run["series"] == name]
        columns = {"model": "rouge_l", "name": "rouge_l_name", "nearest": "rouge_l_nearest"}
        lines = {
            line: [(x, run[column]) for x, run in enumerate(runs) if run[column] is not None]
            for line, column in columns.items()
        }
        same_day = len({run["created"].date() for run in runs}) == 1
        dates = [run["created"].strftime("%H:%M" if same_day else "%d %b") for run in runs]
        series.append({"name": name, "runs": runs, "chart": line_chart(lines, dates)})
    return templates.get_template("index.jinja").render(all_series=series, script_hash=None)
