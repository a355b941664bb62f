"""Compares a run with the previous one of its series. The result is stored, so it outlives that run."""

import logging
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from flows.jobs.workspace import Run
from flows.reports.changes import METRIC_LABELS, has_changed, loss_warnings, score_summary
from flows.reports.wording import SIGNIFICANCE
from pipelines.sources.locations import identity
from schemas.dataset import SPLITS, Manifest
from schemas.errors import SheError
from schemas.io.files import FORMAT_VERSION, digest
from schemas.runs import Changes, RowChange, ScoreChange, SourceChange

log = logging.getLogger("she")

_GROUPS = ("split", "language", "repo")


def _source_changes(before: Manifest, after: Manifest) -> list[SourceChange]:
    """Two folders may have one name, so sources that are the same in both are paired off first."""
    earlier, later = (
        Counter((identity(source["source"]), source["revision"]) for source in manifest["sources"])
        for manifest in (before, after)
    )
    unmatched = list((earlier - later).elements())
    changes: list[SourceChange] = []
    for name, revision in (later - earlier).elements():
        namesake = next((source for source in unmatched if source[0] == name), None)
        if namesake:
            unmatched.remove(namesake)
            changes.append(SourceChange(source=name, change="moved", before=namesake[1], after=revision))
        else:
            changes.append(SourceChange(source=name, change="added", before=None, after=revision))
    lost = [SourceChange(source=name, change="lost", before=revision, after=None) for name, revision in unmatched]
    return lost + changes


def _rows_of(run: Run) -> pa.Table | None:
    """The id and the groups of each row of its dataset, unless that is gone or damaged."""
    tables = []
    try:
        dataset = run.dataset()
        if dataset is None:
            return None
        for split in SPLITS:
            for shard in dataset.shard_addresses(split):
                rows = dataset.read_shard(shard, ["id", "language", "repo"])
                tables.append(rows.append_column("split", pa.repeat(split, len(rows))))
    except SheError as error:
        log.warning("%s", error)
        return None
    return pa.concat_tables(tables)


def _counts(rows: pa.Table, column: str) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in rows[column].value_counts().to_pylist()})


def _counted_changes(before: pa.Table, after: pa.Table, column: str) -> dict[str, RowChange]:
    """A row that went from one group to another is lost to the first, and gained by the second."""
    earlier = _counts(before, column)
    later = _counts(after, column)
    keys = ["id", column]
    # A published corpus may repeat a row.
    copies_before = before.group_by(keys).aggregate([([], "count_all")]).rename_columns({"count_all": "before"})
    copies_after = after.group_by(keys).aggregate([([], "count_all")]).rename_columns({"count_all": "after"})
    shared = copies_before.join(copies_after, keys, join_type="inner")
    shared = shared.append_column("kept", pc.min_element_wise(shared["before"], shared["after"]))
    kept_by_group = shared.group_by(column).aggregate([("kept", "sum")]).to_pylist()
    kept = Counter({group[column]: group["kept_sum"] for group in kept_by_group})
    names = SPLITS if column == "split" else sorted(earlier | later)
    return {
        name: RowChange(
            before=earlier[name], after=later[name], gained=later[name] - kept[name], lost=earlier[name] - kept[name]
        )
        for name in names
    }


def _totals(manifest: Manifest, column: str) -> Counter[str]:
    """The rows of each split, or of each language."""
    totals: Counter[str] = Counter()
    for name, split in manifest["splits"].items():
        totals.update({name: split["rows"]} if column == "split" else split["languages"])
    return totals


def _row_changes(previous: Run, run: Run) -> dict[str, dict[str, RowChange]]:
    """By each of `_GROUPS`. Without the datasets, the manifests still give the totals of splits and languages."""
    before = _rows_of(previous)
    after = _rows_of(run)
    if before is not None and after is not None:
        return {column: _counted_changes(before, after, column) for column in _GROUPS}
    changes = {}
    for column in ("split", "language"):
        earlier = _totals(previous.record["dataset"], column)
        later = _totals(run.record["dataset"], column)
        changes[column] = {
            name: RowChange(before=earlier[name], after=later[name], gained=None, lost=None)
            for name in dict.fromkeys([*earlier, *later])
        }
    return changes


def _most_changed_first(groups: Mapping[str, RowChange]) -> dict[str, RowChange]:
    changed = [(name, rows) for name, rows in groups.items() if has_changed(rows)]
    return dict(sorted(changed, key=lambda group: -abs(group[1]["after"] - group[1]["before"])))


def _score_change(previous: Run, run: Run) -> ScoreChange | None:
    earlier_ids = set(previous.predictions(columns=["id"])["id"].to_pylist())
    if earlier_ids.isdisjoint(run.predictions(columns=["id"])["id"].to_pylist()):
        return None
    from flows.jobs.scoring.compare import compare  # NLTK takes a second to import.

    comparison = compare([previous, run], list(METRIC_LABELS))
    differences = comparison["differences"][run.id]
    outcome: Literal["better", "worse", "tie"] = "tie"
    if differences["rouge_l"]["p_value"] < SIGNIFICANCE:
        outcome = "better" if differences["rouge_l"]["difference"] > 0 else "worse"
    return {
        "rows": comparison["rows"],
        "outcome": outcome,
        "before": comparison["scores"][previous.id],
        "after": comparison["scores"][run.id],
        "differences": differences,
    }


def _scores_key(run: Run) -> str:
    metrics = run.metrics()
    return digest([metrics["systems"][metrics["model"]][metric] for metric in METRIC_LABELS])


def _changes_between(previous: Run, run: Run, returned: str | None) -> Changes:
    sources = _source_changes(previous.record["dataset"], run.record["dataset"])
    rows = _row_changes(previous, run)
    languages = _most_changed_first(rows["language"])
    repositories = _most_changed_first(rows["repo"]) if "repo" in rows else None
    max_shrink = run.settings.promotion.max_shrink
    earlier = previous.settings.flat()
    scores = _score_change(previous, run)
    return {
        "format_version": FORMAT_VERSION,
        "previous": previous.id,
        "returned": returned,
        "key": _scores_key(run),
        "warnings": loss_warnings(sources, languages, repositories or {}, rows["split"]["train"], max_shrink),
        "summary": score_summary(scores),
        "sources": sources,
        "splits": rows["split"],
        "languages": languages,
        "repositories": repositories,
        "settings": {key: [earlier[key], value] for key, value in run.settings.flat().items() if value != earlier[key]},
        "scores": scores,
    }


def _store(previous: Run, run: Run, returned: str | None) -> None:
    """Damage to another run must not cost this one its report."""
    try:
        changes = _changes_between(previous, run, returned)
    except SheError as error:
        log.warning("Run %s is not compared with run %s: %s", run.id, previous.id, error)
        return
    run.results().save_changes(changes)
    for warning in changes["warnings"]:
        log.warning("Since run %s: %s", previous.id, warning)


def _last_turn(run: Run) -> str:
    """When it was made, or when a job last came back to it."""
    try:
        changes = run.results().changes()
    except SheError:
        changes = None
    return (changes["returned"] if changes else None) or run.record["created"]


def _scored_runs(run: Run) -> list[Run]:
    """Those of its series, in the order of their last turns."""
    return sorted((each for each in run.workspace.runs(run.series) if each.is_evaluated), key=_last_turn)


def updated_changes(run: Run) -> Changes | None:
    """Compares once, and again only if the run's scores change. The caller holds the lock on its report."""
    stored = run.results().changes()
    if stored is None:
        earlier = [each for each in _scored_runs(run) if each.record["created"] < run.record["created"]]
        before_it = [each for each in earlier if _last_turn(each) < run.record["created"]] or earlier
        if before_it:
            _store(before_it[-1], run, returned=None)
    elif stored["key"] != _scores_key(run):
        previous = Run(run.workspace, stored["previous"])
        if previous.is_evaluated:
            _store(previous, run, stored["returned"])
    return run.results().changes()


def update_after_return(run: Run) -> None:
    """A corpus that goes back to an earlier state gives that earlier run again, and what it lost must still be told."""
    latest = _scored_runs(run)[-1]
    if latest != run:
        _store(latest, run, returned=datetime.now(UTC).isoformat(timespec="microseconds"))
