"""What changed since the previous run, in words and tables."""

import json
from collections.abc import Mapping, Sequence

from flows.reports.wording import counted
from schemas.runs import Changes, RowChange, ScoreChange, SourceChange

_MOST_NAMED = 5
_MOST_LISTED = 20
_REVISION_CHARACTERS = 8
_OUTCOMES = {"better": "Better", "worse": "Worse", "tie": "A tie"}
METRIC_LABELS = {"rouge_l": "ROUGE-L", "bleu": "BLEU"}

# The first row is the header.
Cells = list[list[str]]


def _listed(names: Sequence[str]) -> str:
    """Such as `a`, `a and b`, or `a, b, c, d, e and 7 more`."""
    shown = list(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        shown.append(f"{len(names) - _MOST_NAMED:,} more")
    *first, last = shown
    return f"{', '.join(first)} and {last}" if first else last


def _gone(noun: str, plural: str, names: Sequence[str]) -> str:
    return f"The {noun} {names[0]} is gone." if len(names) == 1 else f"The {plural} {_listed(names)} are gone."


def _emptied(noun: str, plural: str, groups: Mapping[str, RowChange]) -> list[str]:
    """A warning, if any of the groups has no rows left."""
    names = [name for name, rows in groups.items() if not rows["after"]]
    if not names:
        return []
    rows = counted(sum(groups[name]["before"] for name in names), "row")
    return [f"{_gone(noun, plural, names)} {'It' if len(names) == 1 else 'They'} had {rows}."]


def loss_warnings(
    sources: Sequence[SourceChange],
    languages: Mapping[str, RowChange],
    repositories: Mapping[str, RowChange],
    training_rows: RowChange,
    max_shrink: float,
) -> list[str]:
    lost = [source["source"] for source in sources if source["change"] == "lost"]
    warnings = [_gone("source", "sources", lost)] if lost else []
    warnings += _emptied("language", "languages", languages)
    not_yet_named = {name: rows for name, rows in repositories.items() if name and name not in lost}
    warnings += _emptied("repository", "repositories", not_yet_named)
    before = training_rows["before"]
    after = training_rows["after"]
    if after < (1 - max_shrink) * before:
        warnings.append(f"The training rows fell by {1 - after / before:.0%}, from {before:,} to {after:,}.")
    return warnings


def score_summary(scores: ScoreChange | None) -> str:
    if scores is None:
        return "Not compared: the two runs share no test row."
    rows = counted(scores["rows"], "shared test row")
    gap = scores["differences"]["rouge_l"]
    low, high = gap["interval"]
    if gap["difference"] == 0:
        return f"A tie: both runs score {scores['after']['rouge_l']:.1f} ROUGE-L on {rows}."
    interval = f"95% interval {low:+z.1f} to {high:+z.1f}"
    return f"{_OUTCOMES[scores['outcome']]}: ROUGE-L {gap['difference']:+z.1f} ({interval}) on {rows}."


def _rows_sentence(splits: Mapping[str, RowChange]) -> str:
    before = sum(rows["before"] for rows in splits.values())
    after = sum(rows["after"] for rows in splits.values())
    if splits["train"]["gained"] is None:
        return f"The corpus had {before:,} rows and has {after:,}. Which rows differ is unknown, as a dataset is gone."
    gained = sum(rows["gained"] or 0 for rows in splits.values())
    lost = sum(rows["lost"] or 0 for rows in splits.values())
    if not gained and not lost:
        return f"The corpus has the same {counted(after, 'row')}."
    return f"The corpus gained {counted(gained, 'row')} and lost {lost:,}, and now has {after:,}."


def change_sentences(changes: Changes) -> list[str]:
    """What the warnings and the summary leave unsaid."""
    sentences = [_rows_sentence(changes["splits"])]
    for change, opening in (("added", "Sources added"), ("moved", "Sources at another revision")):
        names = [source["source"] for source in changes["sources"] if source["change"] == change]
        if names:
            sentences.append(f"{opening}: {_listed(names)}.")
    if changes["settings"]:
        sentences.append(f"Settings that differ: {_listed(list(changes['settings']))}.")
    return sentences


def _rows_table(title: str, groups: Mapping[str, RowChange]) -> Cells:
    table = [[title, "Before", "Gained", "Lost", "Now"]]
    for name, rows in list(groups.items())[:_MOST_LISTED]:
        counts = [rows["before"], rows["gained"], rows["lost"], rows["after"]]
        table.append([name, *("?" if count is None else f"{count:,}" for count in counts)])
    if len(groups) > _MOST_LISTED:
        table.append([f"{len(groups) - _MOST_LISTED:,} more in changes.json", "", "", "", ""])
    return table


def _short_revision(revision: str | None) -> str:
    return (revision or "").removeprefix("sha256:")[:_REVISION_CHARACTERS]


def _sources_table(sources: Sequence[SourceChange]) -> Cells:
    table = [["Source", "Change", "Before", "Now"]]
    for source in sources:
        revisions = [_short_revision(source["before"]), _short_revision(source["after"])]
        table.append([source["source"], source["change"], *revisions])
    return table


def _scores_table(scores: ScoreChange | None) -> Cells:
    table = [["Shared rows", "Before", "Now", "Change (95%)"]]
    if scores:
        for metric, gap in scores["differences"].items():
            low, high = gap["interval"]
            both = [f"{scores['before'][metric]:.1f}", f"{scores['after'][metric]:.1f}"]
            table.append([METRIC_LABELS[metric], *both, f"{low:+z.1f} to {high:+z.1f}"])
    return table


def change_tables(changes: Changes) -> list[Cells]:
    """Those that have something to say."""
    settings = [[key, *map(json.dumps, values)] for key, values in changes["settings"].items()]
    tables = [
        _sources_table(changes["sources"]),
        _rows_table("Language", changes["languages"]),
        _rows_table("Repository", changes["repositories"] or {}),
        _rows_table("Split", {name: rows for name, rows in changes["splits"].items() if has_changed(rows)}),
        [["Setting", "Before", "Now"], *settings],
        _scores_table(changes["scores"]),
    ]
    return [table for table in tables if len(table) > 1]


def has_changed(rows: RowChange) -> bool:
    return bool(rows["gained"] or rows["lost"] or rows["before"] != rows["after"])
