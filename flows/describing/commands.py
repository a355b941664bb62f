"""What `she describe` and `she annotate` print."""

import functools
import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flows.describing.annotate import Annotator, Change
from flows.describing.files import STANDARD_INPUT, Selection, shown
from flows.describing.parsing import parsed
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.describing.describer import Describer, Description

log = logging.getLogger("she")


def _load(options: Namespace, settings: dict[str, Any]) -> "Describer":
    from flows.describing.describer import Describer

    return Describer.load(options.named_run or "champion", options.workspace, options.name, settings)


def _record(description: "Description") -> dict[str, Any]:
    record = {key: getattr(description, key) for key in ("path", "name", "line", "summary", "confidence", "class_name")}
    return record | {"candidates": [each._asdict() for each in description.candidates]}


def _lines(description: "Description") -> str:
    name = ".".join(filter(None, (description.class_name, description.name)))
    heading = shown(f"{description.path}:{description.line}: {name}")
    candidates = [f"[{confidence:.2f}] {shown(summary)}" for summary, confidence in description.candidates]
    return ("\n    " if candidates[1:] else " ").join([heading, *candidates])


def _print(descriptions: Iterable["Description"], as_json: bool) -> int:
    records, count = [], 0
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
    if not _print((description for found in by_source for description in found.values()), options.json):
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


def annotate(options: Namespace, settings: dict[str, Any]) -> None:
    if STANDARD_INPUT in options.paths:
        raise SheError("Comments are added to files. Name files or folders, or use `she describe` on standard input.")
    selection = Selection(options.paths, options.language, options.exclude, options.since)
    selection.check()
    annotator = Annotator(functools.cache(lambda: _load(options, settings)), options.min_confidence)
    base = None if options.write or options.check or options.json else _patch_base(options.paths)
    comments: list[Description] = []
    files = unwritten = 0
    for change in annotator.changes(parsed(selection.sources(), to_annotate=True)):
        if options.write and not _write(change):
            unwritten += 1
            continue
        files += 1
        comments += change.comments
        if base:
            sys.stdout.buffer.write(change.patch(base))
    if options.check or options.json:
        _print(comments, options.json)
    verb = "Wrote" if options.write else "Would write" if options.check else "The patch has"
    log.info("%s %s comments in %s files.", verb, f"{len(comments):,}", f"{files:,}")
    if annotator.doubtful:
        doubts = f"{annotator.doubtful:,} of {annotator.undocumented:,}", options.min_confidence
        log.info("Left %s undocumented functions alone, as their confidence is below --min-confidence %g.", *doubts)
    if unwritten:
        raise SheError(f"{unwritten:,} files could not be written. Mend the causes above, and run the command again.")
    if options.check and comments:
        raise SheError(
            "These functions lack a comment. Write them, or run the command with --write instead of --check."
        )
