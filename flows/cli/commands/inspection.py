"""The command that shows what a dataset holds."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from flows.cli.options import OutputOptions, WorkspaceOptions
from flows.cli.output import print_result, table
from flows.cli.values import Count, Flag, LanguageName, Location
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.reports.corpus.entries import Entry
    from flows.reports.corpus.inspection import Matches, Overview
    from schemas.dataset import Dataset

_COMMENT_CHARACTERS = 200


def _open(name: str, place: WorkspaceOptions) -> "Dataset":
    from flows.jobs.storage.series import RUN_ALIASES
    from schemas.dataset import Dataset

    is_run = name in RUN_ALIASES or any(run.id == name for run in place.open().runs())
    if Path(name).exists() or not is_run:
        return Dataset.open(name)
    run = place.find_run(name)
    dataset = run.dataset()
    if dataset is None:
        raise SheError(f"The dataset of run {run.id} was removed or replaced. Name another run, or a dataset's folder.")
    return dataset


def _line(text: str) -> str:
    """One line that a terminal cannot take for a command."""
    from flows.describing.files import shown

    return shown(" ".join(text.split()))


def _entry_text(entry: "Entry") -> str:
    from flows.describing.files import shown
    from flows.reports.corpus.entries import place_of

    name = ".".join(part for part in (entry.get("class_name"), entry["name"]) if part)
    fate = f"kept in {entry['split']}" if "split" in entry else f"rejected: {entry['reason']}"
    if entry.get("duplicate_of"):
        fate += f" of row {entry['duplicate_of']}"
    lines = ["  ".join(_line(part) for part in (place_of(entry), name, f"({fate})") if part)]
    comment = _line(entry.get("summary") or entry.get("comment") or "")
    if comment:
        lines.append(f"    {comment[:_COMMENT_CHARACTERS]}{'…' if len(comment) > _COMMENT_CHARACTERS else ''}")
    lines += [f"    | {shown(line.expandtabs(4))}" for line in entry.get("code", "").splitlines()]
    return "\n".join(lines)


def _overview_text(overview: "Overview", limit: int) -> str:
    from flows.reports.corpus.entries import place_of

    manifest = overview["manifest"]
    counts = manifest["counts"]
    splits = manifest["splits"]
    languages = sorted({language for split in splits.values() for language in split["languages"]})
    by_language = [[name, *(split["languages"].get(name, 0) for split in splits.values())] for name in languages]
    by_repository = [[_line(repo), *rows.values()] for repo, rows in overview["repositories"].items()]
    sources = [f"{source['source']} {source['revision'] or ''}" for source in manifest["sources"]]
    splitting = "the published ones" if manifest["split_by"] == "published" else f"by {manifest['split_by']}"
    paragraphs = [
        f"Dataset {manifest['digest']} at {overview['path']}\n"
        f"{counts['kept']:,} functions were kept of {counts['read']:,} read. The splits are {splitting}.",
        "\n".join(f"Source: {_line(source)}" for source in sources[:limit]) + _more(len(sources), limit),
        table([["language", *splits], *by_language, ["all", *(split["rows"] for split in splits.values())]]),
        table([["repository", *splits], *by_repository[:limit]]) + _more(len(by_repository), limit),
    ]
    for rejection in overview["rejections"]:
        examples = [_line(f"{place_of(entry)} {entry['name']}") for entry in rejection["examples"]]
        heading = f"{rejection['count']:,} {rejection['reason']}. {rejection['meaning']}"
        paragraphs.append("\n".join([heading, textwrap.indent("\n".join(examples), "    ")]))
    paragraphs.append("--reason REASON lists rejections with their comments, and --search TEXT finds a function.")
    return "\n\n".join(paragraphs)


def _more(count: int, limit: int) -> str:
    return f"\n{count - limit:,} more. Raise --limit to see them." if count > limit else ""


def _matches_text(matches: "Matches", limit: int) -> str:
    from flows.reports.corpus.reasons import meaning_of

    reasons = dict.fromkeys(entry["reason"] for entry in matches["rows"] if "reason" in entry)
    paragraphs = [
        f"Found {matches['kept']:,} kept and {matches['rejected']:,} rejected.",
        "\n".join(map(_entry_text, matches["rows"])) + _more(matches["kept"] + matches["rejected"], limit),
        "\n".join(f"{reason}: {meaning_of(reason)}" for reason in reasons),
    ]
    return "\n\n".join(filter(None, paragraphs))


def inspect(
    dataset: Annotated[Location, Parameter(metavar="DATASET")] = "latest",
    /,
    *,
    search: Annotated[str | None, Parameter(metavar="TEXT")] = None,
    reason: Annotated[str | None, Parameter(metavar="REASON")] = None,
    language: LanguageName | None = None,
    repo: Annotated[str | None, Parameter(metavar="NAME")] = None,
    split: Literal["train", "valid", "test"] | None = None,
    code: Flag = False,
    limit: Count = 10,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Show what a dataset kept, what it rejected, and why.

    For example:
        she inspect latest --search get_name

    Args:
        dataset: A dataset's folder or URL, or a run: an id, `latest` or `champion`.
        search: Words of a function's name, class, path or comment. An exact name comes first.
        reason: List what was rejected for this reason.
        language: List functions in this language.
        repo: List functions of this repository.
        split: List the rows of this split.
        code: Show and search the code of kept rows too.
        limit: How many functions or repositories to list.
    """
    from flows.reports.corpus.inspection import Query, find, overview
    from pipelines.languages.catalogue import language_named

    opened = _open(str(dataset), place)
    query = Query(
        search=search or "",
        reason=(reason or "").replace(" ", "_"),
        language=language_named(language).name if language else "",
        repo=repo or "",
        split=split or "",
        code=code,
    )
    if query == Query():
        whole = overview(opened)
        print_result(output, whole, _overview_text(whole, limit))
    else:
        matches = find(opened, query, limit)
        print_result(output, matches, _matches_text(matches, limit))
