"""The table of commands, and the reading of a command line.

A command is a function: its signature gives the options, and its docstring the help, which includes an example.
It imports its job when it is called, so that `--help` loads nothing heavy.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from cyclopts import App, CycloptsError, Group, Parameter
from rich.console import Console

from flows.cli.commands import code, history, inspection, project, stages, tools, whole_job
from flows.cli.options import LogOptions, SettingsOptions, UsageError, WorkspaceOptions

# The library's script only defines its function, for a file of that name. Ours is saved as `_she`, or sourced.
_ZSH_ENDING = """\
compdef _cyclopts_she she
if [[ $funcstack[1] == _she ]]; then
  _cyclopts_she "$@"
fi"""


def _version() -> str:
    import importlib.metadata

    return f"she {importlib.metadata.version('she')}"


def completion(shell: Literal["bash", "zsh", "fish"], /, *, logs: LogOptions = LogOptions()) -> None:
    """Print a script that completes this command in a shell.

    For example:
        she completion bash > ~/.local/share/bash-completion/completions/she

    Args:
        shell: The shell that will read the script.
    """
    print(app.generate_completion(shell=shell))
    if shell == "zsh":
        print(_ZSH_ENDING)


COMMANDS: dict[str, list[Callable[..., None]]] = {
    "The whole job": [whole_job.run, whole_job.schedule, whole_job.experiment],
    "A nightly job": [project.init, project.check, project.ui],
    "Stage by stage": [stages.preprocess, stages.train, stages.evaluate, stages.report, stages.export],
    "Your code": [code.describe, code.annotate, code.graph],
    "Past runs": [history.runs, history.compare, history.promote, history.rollback, history.prune],
    "Tools": [inspection.inspect, tools.score, tools.download, tools.doctor, completion],
}


def _build_app() -> App:
    app = App(
        name="she",
        help="From source code to a trained code-comment model and its report.",
        help_format="plaintext",
        version=_version,
        console=Console(color_system=None),
        group_arguments=Group("Arguments", sort_key=-2),
        group_parameters=Group("Options", sort_key=-1),
        # No flag has a --no- form, no value is read as JSON, and the last of a repeated option wins.
        default_parameter=Parameter(negative=(), json_dict=False, json_list=False, allow_repeating=True),
    )
    for title, commands in COMMANDS.items():
        topic = Group.create_ordered(title)
        for position, command in enumerate(commands):
            app.command(command, group=topic, sort_key=position)
    flags = Group.create_ordered("Options")
    app["--help"].group = flags
    app["--version"].group = flags
    return app


app = _build_app()


@dataclass(frozen=True)
class Invocation:
    """A command with its arguments, ready to be called."""

    command: functools.partial[Any]
    logs: LogOptions


def _share_config(bound: inspect.BoundArguments) -> None:
    """The file that `--config` names holds both the place and the settings."""
    places = (value for value in bound.arguments.values() if isinstance(value, WorkspaceOptions))
    config = next(places, WorkspaceOptions()).config
    for name, parameter in bound.signature.parameters.items():
        if config and isinstance(parameter.default, SettingsOptions):
            bound.arguments[name] = replace(bound.arguments.get(name, parameter.default), config=config)


def parse(arguments: Sequence[str]) -> Invocation:
    """Runs nothing: even `--help` is returned as a command to call. Raises `UsageError` for a mistake."""
    if not arguments:
        raise UsageError("Name a command, such as `she run`.")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UsageError(str(error), error.command_chain or ()) from error
    _share_config(bound)
    log_options = (value for value in bound.arguments.values() if isinstance(value, LogOptions))
    return Invocation(functools.partial(command, *bound.args, **bound.kwargs), next(log_options, LogOptions()))
