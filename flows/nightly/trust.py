"""What a `she.toml` may do when it was only found, perhaps in someone else's repository.

It may read the code in its own folder, and write a workspace there. Everything is refused unless it is listed here, so
that a key or a setting that is added later starts out refused.
"""

import glob
import os
from pathlib import Path
from typing import Any, NoReturn

from flows.nightly.project_file import ProjectFile, is_stored_model
from schemas.errors import SheError
from schemas.families import FAMILIES
from schemas.hub_names import is_hub_name
from schemas.settings import FIELDS

_LOCAL_KEYS = {"name", "sources", "workspace", "workers", "schedule"}
_LOCAL_SCHEDULE_KEYS = {"cron", "interval", "timezone", "keep", "journal_days", "notify_on", "workspace_url"}
# Of the settings that take free text, those that name no place.
_PLAIN_TEXTS = {
    "data.language",
    "data.exclude",
    "data.code_column",
    "data.summary_column",
    "data.language_column",
    "data.repo_column",
    "data.path_column",
    "data.split_column",
    "data.comment_languages",
    "train.fitted",
}


def _refuse(project: ProjectFile, what: str) -> NoReturn:
    """`what` never holds a value, which may be a secret."""
    fix = f"If you have read it and trust it, name it: --config {project.path.name}"
    raise SheError(f"{project.path} was only found, so it may not {what}. {fix}")


def _require_inside(project: ProjectFile, key: str, location: str) -> Path:
    """Links are followed."""
    located = project.locate(location)
    if "://" in location or not os.path.isabs(located):
        _refuse(project, f"give a URL as {key}")
    real = Path(os.path.realpath(located))
    if not real.is_relative_to(project.folder):
        _refuse(project, f"lead out of its folder with {key}")
    return real


def _require_local_source(project: ProjectFile, key: str, source: str) -> None:
    real = _require_inside(project, key, source)
    # The job expands a pattern after its links are resolved.
    for match in [str(real), *glob.glob(str(real), recursive=True)]:
        if _require_inside(project, key, match).name.lower().endswith(".txt"):
            _refuse(project, f"give a list of sources as {key}, since that could name URLs")


def _require_local_setting(project: ProjectFile, key: str, value: Any) -> None:
    match key:
        case "data.exclude_corpus":
            for source in value if isinstance(value, list) else [value]:
                _require_local_source(project, key, str(source))
        case "model.name":
            if str(value) not in FAMILIES or is_hub_name(value):
                _refuse(project, "name a model that is not built into SHE")
        case "train.start_from":
            # Even a folder of the project will not do, as the model in it may need one from the Hub.
            if not is_stored_model(str(value)):
                _refuse(project, "give a folder or a URL as train.start_from")
        case _ if key in FIELDS and key not in _PLAIN_TEXTS:
            takes_free_text = isinstance(FIELDS[key].default, str | tuple) and not FIELDS[key].choices
            if takes_free_text and value:
                _refuse(project, f"set {key}")


def _is_tracked(folder: Path, path: Path) -> bool:
    from pipelines.sources.git import git

    top = next((each for each in [folder, *folder.parents] if (each / ".git").exists()), None)
    try:
        return top is not None and bool(git(top, "ls-files", "--", f":(literal){path.relative_to(top)}").stdout)
    except FileNotFoundError:
        return False


def require_trusted_workspace(project: ProjectFile, workspace: str) -> None:
    if not project.is_named:
        _require_inside(project, "workspace", workspace)


def require_own_workspace(project: ProjectFile, workspace: str) -> None:
    """A workspace holds the database of a Prefect server, which can be made to run programs."""
    if not project.is_named and _is_tracked(project.folder, _require_inside(project, "workspace", workspace)):
        _refuse(project, "use a workspace whose files came with the repository")


def require_trusted_job(project: ProjectFile) -> None:
    """Covers all but the workspace and `[schedule]`."""
    if project.is_named:
        return
    for key in sorted(project.job.model_fields_set - _LOCAL_KEYS):
        _refuse(project, f"set {key}")
    for source in project.job.sources:
        _require_local_source(project, "sources", source)
    for key, value in project.written_settings.items():
        _require_local_setting(project, key, value)


def require_trusted_schedule(project: ProjectFile) -> None:
    if not project.is_named:
        for key in sorted(project.job.schedule.model_fields_set - _LOCAL_SCHEDULE_KEYS):
            _refuse(project, f"set schedule.{key}")
