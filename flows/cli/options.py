"""The options that several commands share. A command takes a whole group by naming its class as a parameter's type."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, validators

from flows.cli import completion
from flows.cli.values import ColumnName, Count, File, Flag, LanguageName, Location, Patterns, Positive, RunName
from flows.nightly import PROJECT_FILE
from schemas.errors import SheError

if TYPE_CHECKING:
    from flows.jobs.workspace import Run, Workspace
    from flows.nightly.project_file import ProjectFile

_DEFAULT_WORKSPACE = "she-workspace"

# Help lists the groups in this order, after a command's own options.
_WORKSPACE = Group.create_ordered("Workspace")
_TRAINING = Group.create_ordered("Training")
_SETTINGS = Group.create_ordered("Settings")
_CORPUS = Group.create_ordered("Corpus")
_RUNNER = Group.create_ordered("Runner")
_OUTPUT = Group.create_ordered("Output")
_ONE_PARENT = Group(validator=validators.mutually_exclusive)


class UsageError(SheError):
    """A command line that cannot be read. Its message is the whole line to print."""

    def __init__(self, cause: str, command_names: Sequence[str] = ()) -> None:
        command = " ".join(["she", *command_names])
        sentence = " ".join(cause.split())
        if not sentence.endswith((".", "?")):
            sentence += "."
        super().__init__(f"{command}: {sentence} See `{command} --help`.")


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """Every command takes these, and `main` applies them."""

    quiet: Annotated[Flag, Parameter(alias="-q")] = False
    "Log only warnings and errors."
    debug: Flag = False
    "Show the traceback of an error."


@dataclass(frozen=True, kw_only=True)
class OutputOptions(LogOptions):
    json: Flag = False
    "Print one JSON document."


@Parameter(name="*", group=_WORKSPACE)
@dataclass(frozen=True, kw_only=True)
class WorkspaceOptions:
    named_workspace: Annotated[
        Location | None, Parameter(name="--workspace", metavar="DIR", show_default="she-workspace")
    ] = None
    "Where runs are kept: a folder, or an s3:// URL."
    name: Annotated[str | None, Parameter(metavar="SERIES")] = None
    "The series. By default, the one that shares a source."
    config: File | None = None
    "A TOML file of a job or of settings, which you trust. By default, a she.toml in this folder, with limits."

    def project(self) -> "ProjectFile | None":
        """The file that was named, or else the one that is found. It is read anew each time."""
        if self.config is None and not Path(PROJECT_FILE).is_file():
            return None
        from flows.nightly.project_file import ProjectFile

        return ProjectFile.read(self.config or Path(PROJECT_FILE), is_named=self.config is not None)

    @property
    def workspace(self) -> Location:
        if self.named_workspace is not None:
            return self.named_workspace
        project = self.project()
        if project is None or not project.holds_a_job:
            return _DEFAULT_WORKSPACE
        from flows.nightly.trust import require_trusted_workspace

        written = project.job.workspace or _DEFAULT_WORKSPACE
        require_trusted_workspace(project, written)
        return project.locate(written)

    def require_own_workspace(self) -> None:
        """For a command that may start the workspace's server."""
        project = self.project()
        if project and self.named_workspace is None:
            from flows.nightly.trust import require_own_workspace

            require_own_workspace(project, str(self.workspace))

    def name_in_file(self) -> str | None:
        """The file's series, unless another workspace was named."""
        project = self.project() if self.config or self.named_workspace is None else None
        return project.job.name if project else None

    def series(self) -> str | None:
        """The series of `latest` and `champion`."""
        name = self.name or self.name_in_file()
        return name if self.name or name in self.open().series_names() else None

    def open(self) -> "Workspace":
        from flows.jobs.workspace import Workspace

        return Workspace(self.workspace)

    def find_run(self, run_name: str) -> "Run":
        """`run_name` is an id, `latest` or `champion`."""
        from flows.jobs.storage.series import RUN_ALIASES, find_run

        return find_run(self.open(), run_name, self.series() if run_name in RUN_ALIASES else self.name)


@Parameter(name="*", group=_TRAINING)
@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    preset: Annotated[str | None, Parameter(completer=completion.presets, metavar="NAME")] = None
    "quick (the default), best or paper."
    model: Annotated[str | None, Parameter(completer=completion.models, metavar="NAME")] = None
    "she (the default), a baseline such as sit, or a pretrained model: hf:NAME or a folder."
    as_is: Flag = False
    "Score a pretrained model without training it."
    minutes: Positive | None = None
    "The time for training and its validation."
    steps: Count | None = None
    "An exact number of training steps."
    start_from: Annotated[RunName | None, Parameter(name="--from", metavar="MODEL", group=(_TRAINING, _ONE_PARENT))] = (
        None
    )
    "Begin from `base`, a run's id, `latest`, `champion`, a model's folder or URL, or `none`."
    warm_start: Annotated[Flag, Parameter(group=(_TRAINING, _ONE_PARENT))] = False
    "Begin from the champion, if there is one."

    def changes(self) -> dict[str, Any]:
        """The settings that these options were given for."""
        values = {
            "model.name": self.model,
            "train.minutes": self.minutes,
            "train.steps": self.steps,
            "train.start_from": self.start_from,
        }
        changes: dict[str, Any] = {key: value for key, value in values.items() if value is not None}
        if self.as_is:
            changes["model.lora_rank"] = 0
        if self.warm_start:
            changes["train.warm_start"] = True
        return changes


@Parameter(name="*", group=_CORPUS)
@dataclass(frozen=True, kw_only=True)
class CorpusOptions:
    """Each is the setting of the same name in the section `data`."""

    language: LanguageName | None = None
    "The language, where the source doesn't say."
    exclude: Annotated[list[str] | None, Parameter(metavar="PATTERN")] = None
    "Skip paths, as .gitignore would."
    exclude_corpus: Annotated[list[Location] | None, Parameter(metavar="SOURCE")] = None
    "Drop this corpus's repositories and duplicates."
    code_column: ColumnName | None = None
    "The code column of a table."
    summary_column: ColumnName | None = None
    "The summary column of a table."
    language_column: ColumnName | None = None
    "The language column of a table."
    repo_column: ColumnName | None = None
    "The repository column of a table."
    path_column: ColumnName | None = None
    "The path column of a table."
    split_column: ColumnName | None = None
    "The split column of a table."

    def changes(self) -> dict[str, Any]:
        """The settings that these options were given for."""
        return {f"data.{name}": value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class ChosenSettings:
    preset: str
    # Under dotted keys.
    changes: dict[str, Any]


@Parameter(name="*", group=_SETTINGS)
@dataclass(frozen=True, kw_only=True)
class SettingsOptions:
    # `--config` belongs to `WorkspaceOptions`, from which it is copied here.
    config: Annotated[Path | None, Parameter(parse=False)] = None
    assignments: Annotated[
        tuple[str, ...],
        Parameter(name="--set", completer=completion.settings, metavar="KEY=VALUE", show_default=False),
    ] = ()
    "One setting, such as search.beam=5."

    def resolve(self, training: TrainingOptions | None = None, corpus: CorpusOptions | None = None) -> ChosenSettings:
        """With the settings of the file that `--config` names."""
        from_file = {}
        if self.config:
            from flows.nightly.project_file import ProjectFile

            from_file = ProjectFile.read(self.config, is_named=True).settings()
        return self.over(from_file, training or TrainingOptions(), corpus or CorpusOptions())

    def over(self, from_file: dict[str, Any], training: TrainingOptions, corpus: CorpusOptions) -> ChosenSettings:
        """The file comes first, then `--set`, then the options that stand for one setting. A later one wins."""
        from schemas.hub_names import full_name
        from schemas.presets import DEFAULT_PRESET
        from schemas.settings_file import parse_assignments

        from_file = dict(from_file)
        preset_from_file = str(from_file.pop("preset", DEFAULT_PRESET))
        if training.minutes is not None:  # A budget that is asked for must not lose to a count of steps in the file.
            from_file.pop("train.steps", None)
        if training.warm_start:  # Nor must the champion lose to a parent in the file.
            from_file.pop("train.start_from", None)
        changes = from_file | parse_assignments(self.assignments) | training.changes() | corpus.changes()
        if "model.name" in changes:  # A scheduled job may run in another folder.
            changes["model.name"] = full_name(str(changes["model.name"]))
        return ChosenSettings(training.preset or preset_from_file, changes)


@Parameter(name="*", group=_RUNNER)
@dataclass(frozen=True, kw_only=True)
class RunnerOptions:
    workers: Annotated[Count, Parameter(show_default="one for each core")] = 0
    "The number of parser processes."
    runner: Annotated[str, Parameter(completer=completion.runners, metavar="NAME")] = "FnApiRunner"
    "The Beam runner, such as DaskRunner."
    runner_options: Annotated[
        tuple[str, ...],
        Parameter(name="--runner-option", metavar="OPTION", show_default=False),
    ] = ()
    "An option for Beam, as in --runner-option=--key=value."


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CodeOptions:
    """Which functions to summarise, and with which model."""

    run: Annotated[RunName | None, Parameter(show_default="champion, or base if nothing is trained")] = None
    "An id, `latest`, `champion`, `base`, or a model's folder or URL."
    language: Annotated[LanguageName, Parameter(show_default=False)] = ""
    "The language, where a file's name doesn't say. In a folder, the only one to read."
    exclude: Patterns = ()
    "Skip paths, as .gitignore would."
    since: Annotated[str | None, Parameter(metavar="REVISION")] = None
    "Only the functions that changed since this git revision."
