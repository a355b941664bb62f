"""The predictions that a report lists. A page carries them as data, and its script draws the few that are in view."""

from typing import Any

import pyarrow as pa

from flows.reports.corpus.entries import place_of

# These keep a page to a size that opens in a moment.
MAX_ROWS = 50_000
CODE_CHARACTERS = 4_000_000
_CHARACTERS_OF_A_FUNCTION = 1500
# Whatever is left out, this many of the lowest scores are there with their code.
WORST_ROWS = 500
_WORST_IN_TABLE = 10


def _worst_first(predictions: pa.Table) -> pa.Table:
    """Among equal scores, the most confident summary is the worst."""
    by_confidence = [("confidence", "descending")] if "confidence" in predictions.column_names else []
    return predictions.sort_by([("rouge_l", "ascending"), *by_confidence, ("id", "ascending")])


def worst_table(predictions: pa.Table, model: str) -> list[list[str]]:
    """With its header."""
    table = [["Function", "Place", "ROUGE-L", "Reference", model]]
    for row in _worst_first(predictions)[:_WORST_IN_TABLE].to_pylist():
        table.append([row["function"], place_of(row), f"{row['rouge_l']:.1f}", row["reference"], row[model]])
    return table


def _shortened(code: str) -> str:
    return code if len(code) <= _CHARACTERS_OF_A_FUNCTION else f"{code[:_CHARACTERS_OF_A_FUNCTION]} …"


def listed_predictions(predictions: pa.Table, model: str) -> dict[str, list[Any]]:
    """By column, in the order of the ids. These are hashes, so the first rows are a random sample."""
    ranked = _worst_first(predictions)
    by_priority = pa.concat_tables([ranked[:WORST_ROWS], ranked[WORST_ROWS:].sort_by("id")])
    rows = by_priority[:MAX_ROWS].to_pylist()
    room = CODE_CHARACTERS
    for row in rows:
        code = _shortened(row["code"])
        room -= len(code)
        row["code"] = code if room >= 0 else None
    rows.sort(key=lambda row: row["id"])
    # Earlier releases stored no class and no line, and the first no confidence.
    return {
        "name": [row["function"] for row in rows],
        "className": [row.get("class_name") or "" for row in rows],
        "language": [row["language"] for row in rows],
        "repo": [row["repo"] for row in rows],
        "place": [place_of(row) for row in rows],
        "seen": [int(row["seen"]) for row in rows],
        "reference": [row["reference"] for row in rows],
        "summary": [row[model] for row in rows],
        "copied": [[place for place, is_copied in enumerate(row["copied"]) if is_copied] for row in rows],
        "score": [round(row["rouge_l"], 2) for row in rows],
        "confidence": [round(row.get("confidence", 0), 4) for row in rows],
        "code": [row["code"] for row in rows],
    }
