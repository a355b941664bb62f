"""The commands that read the user's code: to summarise it, to document it, or to draw it."""

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

from flows.cli.options import CodeOptions, OutputOptions, SettingsOptions, WorkspaceOptions
from flows.cli.output import print_json
from flows.cli.values import Count, File, Flag, LanguageName, Location, Probability
from schemas.errors import SheError
from schemas.hub_names import is_hub_name

if TYPE_CHECKING:
    from flows.describing.describer import Describer
    from flows.describing.files import Selection

_INSTEAD_OF_A_PATCH = Group(validator=validators.mutually_exclusive)


def _checked_selection(paths: Sequence[Location], code: CodeOptions) -> "Selection":
    from flows.describing.files import Selection

    selection = Selection(paths, code.language, code.exclude, code.since)
    selection.check()
    return selection


def _load_describer(code: CodeOptions, place: WorkspaceOptions, changes: dict[str, Any]) -> "Describer":
    from flows.describing.describer import Describer

    if code.run and is_hub_name(code.run):
        raise SheError(f"Make a run of it first, with `she run SOURCE --model {code.run} --as-is`, and name that run.")
    return Describer.load(code.run, place.workspace, place.name, changes, tune_process=True)


def describe(
    *paths: Location,
    candidates: Count = 1,
    code: CodeOptions = CodeOptions(),
    place: WorkspaceOptions = WorkspaceOptions(),
    settings: SettingsOptions = SettingsOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Print a summary of each function.

    For example:
        she describe src/ --candidates 3
        she describe --language go < main.go

    Args:
        paths: Files or folders. With none, or with -, it reads standard input.
        candidates: List up to N summaries for each function.
    """
    from flows.cli.describe import print_summaries
    from flows.describing.files import STANDARD_INPUT

    changes = settings.resolve().changes
    if not paths and sys.stdin.isatty():
        raise SheError("Name files or folders to describe, or pipe code in and add --language.")
    selection = _checked_selection(paths or [STANDARD_INPUT], code)
    load_describer = functools.partial(_load_describer, code, place, changes)
    print_summaries(selection, load_describer, candidates, as_json=output.json)


def annotate(
    paths: list[Location],
    /,
    *,
    min_confidence: Probability | None = None,
    include_exempt: Annotated[Flag, Parameter(name="--all")] = False,
    write: Annotated[Flag, Parameter(group=_INSTEAD_OF_A_PATCH)] = False,
    check: Annotated[Flag, Parameter(group=_INSTEAD_OF_A_PATCH)] = False,
    code: CodeOptions = CodeOptions(),
    place: WorkspaceOptions = WorkspaceOptions(),
    settings: SettingsOptions = SettingsOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Print a patch that documents undocumented functions.

    For example:
        she annotate src/ > comments.patch
        she annotate src/ --check --since HEAD

    Args:
        paths: Files or folders.
        min_confidence: Write no summary whose confidence is lower. By default it is 0.8, and only the shipped
            models and their descendants write any.
        include_exempt: Include overrides, tests, and functions whose docstring a framework reads.
        write: Change the files instead.
        check: List the undocumented functions instead, and fail if there are any.
    """
    from flows.cli.describe import add_comments, check_comments
    from flows.describing.annotate import Annotator
    from flows.describing.files import STANDARD_INPUT

    changes = settings.resolve().changes
    if STANDARD_INPUT in paths:
        raise SheError("Comments are added to files. Name files or folders, or use `she describe` on standard input.")
    selection = _checked_selection(paths, code)
    if check:
        check_comments(selection, include_exempt=include_exempt, as_json=output.json)
        return
    # The model is loaded once, and only if some function lacks a comment.
    load_describer = functools.cache(lambda: _load_describer(code, place, changes))
    annotator = Annotator(load_describer, min_confidence)
    add_comments(selection, annotator, include_exempt=include_exempt, write=write, as_json=output.json)


def graph(
    file: File,
    /,
    *,
    function: Annotated[str | None, Parameter(metavar="NAME")] = None,
    format: Literal["json", "dot", "svg"] = "json",
    language: LanguageName | None = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Show a function's program graph.

    For example:
        she graph shapes.py --function Box.area --format svg > area.svg

    Args:
        file: The file that holds the function.
        function: NAME or CLASS.NAME. By default, the file's first function.
        format: What to print.
        language: The language, where the file's name doesn't say.
    """
    from flows.describing.graphs import graph_in_file
    from flows.reports.graph_drawing import to_dot, to_svg

    program_graph = graph_in_file(file, function, language)
    if output.json or format == "json":
        print_json(program_graph)
    elif format == "dot":
        print(to_dot(program_graph))
    else:
        print(to_svg(program_graph))
