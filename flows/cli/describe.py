"""What `she describe` and `she annotate` print."""

import functools
import json
import logging
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.describing.annotate import Annotator, Change
from flows.describing.files import STANDARD_INPUT, Selection, shown
from flows.describing.parsing import parsed
from pipelines.annotating.functions import Wanted
from pipelines.languages.rules.base import Exemption
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")


def _load(options: Namespace, settings: dict[str, Any]) -> "Describer":
    from flows.describing.describer import Describer

    return Describer.load(options.named_run or "champion", options.workspace, options.name, settings, tune_process=True)


def _record(description: "Description") -> dict[str, Any]:
    record = {key: getattr(description, key) for key in ("path", "name", "line", "summary", "confidence", "class_name")}
    return record | {"candidates": [each._asdict() for each in description.candidates]}


def _heading(path: str, line: int, class_name: str, name: str) -> str:
    full_name = f"{class_name}.{name}" if class_name else name
    return shown(f"{path}:{line}: {full_name}")


def _lines(description: "Description") -> str:
    heading = _heading(description.path, description.line, description.class_name, description.name)
    candidates = [f"[{confidence:.2f}] {shown(summary)}" for summary, confidence in description.candidates]
    separator = "\n    " if len(candidates) > 1 else " "
    return separator.join([heading, *candidates])


def _print(descriptions: Iterable["Description"], as_json: bool) -> int:
    """Returns how many there were."""
    records = []
    count = 0
    for description in descriptions:
        count += 1
        if as_json:
            records.append(_record(description))
        else:
            print(_lines(description))
    if as_json:
        print(json.dumps(records, indent=1))
    return count


def describe(options: Namespace, settings: dict[str, Any]) -> None:
    if not options.paths and sys.stdin.isatty():
        raise SheError("Name files or folders to describe, or pipe code in and add --language.")
    selection = Selection(options.paths or [STANDARD_INPUT], options.language, options.exclude, options.since)
    selection.check()
    portions = parsed(selection.sources())
    describer = _load(options, settings)
    by_source = (found for portion in portions for found in describer.described(portion, options.candidates))
    descriptions = (description for found in by_source for description in found.values())
    printed = _print(descriptions, options.json)
    if not printed:
        log.warning("Found no function to describe.")


def _patch_base(paths: list[str]) -> Path:
    """`git apply` refuses a path that leaves the folder where it runs."""
    resolved = [Path(path).resolve() for path in paths]
    if all(path.is_relative_to(Path.cwd()) for path in resolved):
        return Path.cwd()
    base = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in resolved]))
    log.info("The patch applies in %s.", base)
    return base


def _write(change: Change) -> bool:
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


def _check(selection: Selection, options: Namespace) -> None:
    """Lists the undocumented functions. No model has a say in that."""
    left_alone = Counter[Exemption]()
    wanted = Wanted(exempt=options.all, without_place=True)
    records = []
    for sources, rows in parsed(selection.sources(), to_annotate=True, wanted=wanted, left_alone=left_alone):
        if not rows:
            continue
        for row in rows.select(["source", "name", "line", "class_name"]).to_pylist():
            source = sources[row.pop("source")]
            records.append({"path": source.path} | row)
    if options.json:
        print(json.dumps(records, indent=1))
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


def _add_comments(selection: Selection, options: Namespace, settings: dict[str, Any]) -> None:
    annotator = Annotator(functools.cache(lambda: _load(options, settings)), options.min_confidence)
    patch_base = None if options.write or options.json else _patch_base(options.paths)
    left_alone = Counter[Exemption]()
    portions = parsed(selection.sources(), to_annotate=True, wanted=Wanted(exempt=options.all), left_alone=left_alone)
    comments: list[Description] = []
    changed_files = 0
    unwritten_files = 0
    for change in annotator.changes(portions):
        if options.write and not _write(change):
            unwritten_files += 1
            continue
        changed_files += 1
        comments += change.comments
        if patch_base:
            sys.stdout.buffer.write(change.patch(patch_base))
    if options.json:
        _print(comments, as_json=True)

    verb = "Wrote" if options.write else "The patch has"
    log.info("%s %s in %s.", verb, _counted(len(comments), "comment"), _counted(changed_files, "file"))
    if annotator.doubtful:
        log.info(
            "Left %s of %s undocumented functions alone, as their confidence is below --min-confidence %g.",
            f"{annotator.doubtful:,}",
            f"{annotator.undocumented:,}",
            options.min_confidence,
        )
    _report_left_alone(left_alone)
    if unwritten_files:
        raise SheError(
            f"{_counted(unwritten_files, 'file')} could not be written. "
            "Mend the causes above, and run the command again."
        )


def annotate(options: Namespace, settings: dict[str, Any]) -> None:
    if STANDARD_INPUT in options.paths:
        raise SheError("Comments are added to files. Name files or folders, or use `she describe` on standard input.")
    selection = Selection(options.paths, options.language, options.exclude, options.since)
    selection.check()
    if options.check:
        _check(selection, options)
    else:
        _add_comments(selection, options, settings)
