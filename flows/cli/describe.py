"""What `she describe` and `she annotate` print."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.cli.output import print_json
from flows.describing.annotate import Annotator, Change, UntrustedModel
from flows.describing.files import Selection, shown
from flows.describing.parsing import Portion, parsed
from pipelines.annotating.functions import Wanted
from pipelines.languages.rules.base import Exemption
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")


def _record(description: "Description") -> dict[str, Any]:
    return {
        "path": description.path,
        "name": description.name,
        "line": description.line,
        "summary": description.summary,
        "confidence": description.confidence,
        "class_name": description.class_name,
        "candidates": [candidate._asdict() for candidate in description.candidates],
    }


def _heading(path: str, line: int, class_name: str, name: str) -> str:
    full_name = f"{class_name}.{name}" if class_name else name
    return shown(f"{path}:{line}: {full_name}")


def _lines(description: "Description") -> str:
    heading = _heading(description.path, description.line, description.class_name, description.name)
    candidates = [f"[{confidence:.2f}] {shown(summary)}" for summary, confidence in description.candidates]
    separator = "\n    " if len(candidates) > 1 else " "
    return separator.join([heading, *candidates])


def _descriptions(
    selection: Selection, load_describer: Callable[[], "Describer"], candidates: int
) -> Iterator["Description"]:
    portions = parsed(selection.sources())  # The parsers start now, and work while the model loads.
    describer = load_describer()
    for portion in portions:
        for in_one_source in describer.described(portion, candidates):
            yield from in_one_source.values()


def _print_records(descriptions: Iterable["Description"]) -> int:
    """Returns how many there were."""
    records = [_record(description) for description in descriptions]
    print_json(records)
    return len(records)


def _print_lines(descriptions: Iterable["Description"]) -> int:
    """Prints each as it comes, and returns how many there were."""
    count = 0
    for description in descriptions:
        print(_lines(description))
        count += 1
    return count


def print_summaries(
    selection: Selection, load_describer: Callable[[], "Describer"], candidates: int, *, as_json: bool
) -> None:
    """Prints up to `candidates` summaries of each selected function."""
    descriptions = _descriptions(selection, load_describer, candidates)
    count = _print_records(descriptions) if as_json else _print_lines(descriptions)
    if count == 0:
        log.warning("Found no function to describe.")


def _patch_base(paths: Sequence[str | Path]) -> Path:
    """`git apply` refuses a path that leaves the folder where it runs."""
    resolved = [Path(path).resolve() for path in paths]
    if all(path.is_relative_to(Path.cwd()) for path in resolved):
        return Path.cwd()
    folders = [path if path.is_dir() else path.parent for path in resolved]
    base = Path(os.path.commonpath(folders))
    log.info("The patch applies in %s.", base)
    return base


def _try_to_write(change: Change) -> bool:
    """Returns whether the file was written. One that cannot be does not stop the others."""
    try:
        change.write()
    except (SheError, OSError) as error:
        log.warning("Did not write %s: %s.", shown(str(change.path)), getattr(error, "strerror", error))
        return False
    return True


def _counted(count: int, singular: str, plural: str = "") -> str:
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"


def _report_left_alone(left_alone: Counter[Exemption]) -> None:
    if not left_alone:
        return
    log.info(
        "Left alone: %s, %s and %s whose comment a framework may read. --all includes them.",
        _counted(left_alone[Exemption.OVERRIDE], "override"),
        _counted(left_alone[Exemption.TEST], "test function"),
        _counted(left_alone[Exemption.READ_BY_FRAMEWORK], "function"),
    )


def check_comments(selection: Selection, *, include_exempt: bool, as_json: bool) -> None:
    """Lists the undocumented functions, and raises if there are any. No model has a say in that."""
    left_alone = Counter[Exemption]()
    wanted = Wanted(exempt=include_exempt, without_place=True)
    records = []
    for sources, rows in parsed(selection.sources(), to_annotate=True, wanted=wanted, left_alone=left_alone):
        if not rows:
            continue
        for row in rows.select(["source", "name", "line", "class_name"]).to_pylist():
            source = sources[row.pop("source")]
            records.append({"path": source.path} | row)
    if as_json:
        print_json(records)
    else:
        for record in records:
            print(_heading(**record))
    _report_left_alone(left_alone)
    if records:
        raise SheError(
            f"{_counted(len(records), 'function lacks', 'functions lack')} a comment. "
            "Write what is missing, or run the command with --write instead of --check."
        )
    log.info("No function lacks a comment.")


def _changes(annotator: Annotator, portions: Iterable[Portion]) -> Iterator[Change]:
    """Writing nothing is no failure, so a model that cannot be trusted gets a warning."""
    try:
        yield from annotator.changes(portions)
    except UntrustedModel as refusal:
        log.warning("%s", refusal)


def add_comments(
    selection: Selection, annotator: Annotator, *, include_exempt: bool, write: bool, as_json: bool
) -> None:
    """Documents the selected functions: in their files if `write`, and otherwise in a patch on standard output."""
    prints_patch = not write and not as_json
    patch_base = _patch_base(selection.paths) if prints_patch else None
    wanted = Wanted(exempt=include_exempt)
    left_alone = Counter[Exemption]()
    portions = parsed(selection.sources(), to_annotate=True, wanted=wanted, left_alone=left_alone)
    comments: list[Description] = []
    changed_files = 0
    unwritten_files = 0
    for change in _changes(annotator, portions):
        if write and not _try_to_write(change):
            unwritten_files += 1
            continue
        changed_files += 1
        comments += change.comments
        if patch_base:
            sys.stdout.buffer.write(change.patch(patch_base))
    if as_json:
        _print_records(comments)

    verb = "Wrote" if write else "The patch has"
    log.info("%s %s in %s.", verb, _counted(len(comments), "comment"), _counted(changed_files, "file"))
    if annotator.doubtful:
        log.info(
            "Left %s of %s undocumented functions alone, as their confidence is below --min-confidence %g.",
            f"{annotator.doubtful:,}",
            f"{annotator.undocumented:,}",
            annotator.threshold,
        )
    _report_left_alone(left_alone)
    if unwritten_files:
        raise SheError(
            f"{_counted(unwritten_files, 'file')} could not be written. "
            "Mend the causes above, and run the command again."
        )
