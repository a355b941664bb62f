"""Scripts that complete the `she` command in a shell, made from its parser."""

import argparse

import shtab

from flows.cli.arguments import build_parser
from flows.experiments.catalogue import EXPERIMENTS
from flows.jobs.storage.series import RUN_ALIASES
from pipelines.languages.catalogue import LANGUAGES
from schemas.presets import PRESETS
from schemas.settings import FIELDS

_PATHS = dict.fromkeys(("FILE", "PATH", "SOURCE"), shtab.FILE) | dict.fromkeys(("DIR", "DATASET"), shtab.DIRECTORY)
# The real parser has no choices for these, since it would have to import their tables.
_WORDS = {
    "preset": list(PRESETS),
    "model.name": list(FIELDS["model.name"].choices),
    "experiment": list(EXPERIMENTS),
    "set": list(FIELDS),
    "runner": ["FnApiRunner", "DaskRunner"],
    **{name: list(LANGUAGES) for name in ("language", "data.language")},
    **{name: list(RUN_ALIASES) for name in ("run", "runs", "named_run", "train.start_from")},
}


def _add_hints(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _add_hints(command)
        elif action.dest in _WORDS:
            action.choices = _WORDS[action.dest]
        elif action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[str(action.metavar)]


def completion_script(shell: str) -> str:
    _add_hints(parser := build_parser())
    return shtab.complete(parser, shell)
