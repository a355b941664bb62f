"""Compares our pairs of function and comment with those of each language's own tool.

    python -m benchmarks.authorities FOLDER... [--language NAME] [--disagreements] [--cache]
    python -m benchmarks.authorities FOLDER... --annotate MODEL

"Agree" is the share of our pairs for which the tool has the same comment on the same function. "Found" is the share of
its documented functions with a body for which we have that comment. Two kinds of pair are left out and counted: a
"plain" comment of a form that the tool never reads, where it finds no other, and a function in code that is "unseen"
by the tool. The top of each file in drivers/ says what its tool sees.

The tools are a JDK from 17, Go, Node.js with `typescript` 5 on NODE_PATH, rustdoc, Doxygen, Ruby with YARD, PHP with
its `ast` extension, and the .NET SDK. None of them runs the code that it reads.
"""

import argparse
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.authorities.annotation import NEW_WARNING, SECOND_COMMENT, Harm, harm_of_annotating
from benchmarks.authorities.comparison import Disagreement, Tally, compare
from benchmarks.authorities.ours import our_functions
from benchmarks.authorities.tools import AUTHORITIES, consult, files_of
from schemas.errors import SheError

COMPARISON_COLUMNS = ("Our pairs", "Agree", "Its documented", "Found", "Left out: plain", "Left out: unseen")
ANNOTATION_COLUMNS = ("Comments written", "On documented functions", "New warnings")
_SHOWN_CHARACTERS = 400


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}" if whole else "-"


def _comparison_cells(tallies: list[Tally]) -> list[object]:
    pairs = sum(tally.pairs for tally in tallies)
    agreed = sum(tally.agreed for tally in tallies)
    documented = sum(tally.documented for tally in tallies)
    found = sum(tally.found for tally in tallies)
    left_out = sum((tally.left_out for tally in tallies), Counter())
    return [pairs, _share(agreed, pairs), documented, _share(found, documented), left_out["plain"], left_out["unseen"]]


def _annotation_cells(harms: list[Harm]) -> list[object]:
    kinds = Counter(disagreement.kind for harm in harms for disagreement in harm.disagreements)
    return [sum(harm.written for harm in harms), kinds[SECOND_COMMENT], kinds[NEW_WARNING]]


def _print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_disagreements(by_heading: dict[str, list[tuple[Path, Disagreement]]]) -> None:
    for heading, disagreements in sorted(by_heading.items()):
        print(f"\n## {heading} ({len(disagreements)})")
        for folder, disagreement in sorted(disagreements):
            print(f"\n{folder / disagreement.path}:{disagreement.line} {disagreement.name}")
            print("  ours:  ", textwrap.shorten(disagreement.ours, _SHOWN_CHARACTERS))
            print("  theirs:", textwrap.shorten(disagreement.theirs, _SHOWN_CHARACTERS))


def _measure(options: argparse.Namespace) -> None:
    folders = [folder.resolve() for folder in options.folders]
    for folder in folders:
        if not folder.is_dir():
            raise SheError(f"{folder} is not a folder. Name the folder of a project.")
    columns = ["Language", "Authority", "Projects", *(ANNOTATION_COLUMNS if options.annotate else COMPARISON_COLUMNS)]
    _print_row(columns)
    _print_row(["---"] * len(columns))
    by_heading = defaultdict(list)
    for language in options.language or AUTHORITIES:
        authority = AUTHORITIES[language]
        results = {}
        for folder in folders:
            paths = files_of(folder, authority)
            if not paths:
                continue
            reading = consult(folder, authority, options.cache)
            ours = our_functions(folder, paths)
            if options.annotate:
                results[folder] = harm_of_annotating(folder, options.annotate, ours, reading, authority)
            else:
                results[folder] = compare(ours, reading, authority)
            for disagreement in results[folder].disagreements:
                by_heading[f"{language}: {disagreement.kind}"].append((folder, disagreement))
        if results:
            cells_of = _annotation_cells if options.annotate else _comparison_cells
            projects = ", ".join(folder.name for folder in results)
            _print_row([language, authority.tool, projects, *cells_of(list(results.values()))])
    if options.disagreements:
        _print_disagreements(by_heading)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--language", action="append", choices=AUTHORITIES, help="only this one; may be repeated")
    parser.add_argument("--disagreements", action="store_true", help="list them by kind, with both texts")
    parser.add_argument("--cache", action="store_true", help="keep each tool's output beside its folder, and reuse it")
    parser.add_argument("--annotate", type=Path, metavar="MODEL", help="check `she annotate` on a copy instead")
    try:
        _measure(parser.parse_args(arguments))
    except SheError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
