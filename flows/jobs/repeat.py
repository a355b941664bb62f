"""The command that repeats a run. It names the stored dataset, since sources change and may be private folders."""

import shlex
from pathlib import Path

from flows.jobs.workspace import DEFAULT_WORKSPACE, Run
from flows.reports.contents import Repeat


def _shell_path(path: Path | str, folder: Path) -> str:
    """The path or the URL for a shell in `folder`. It never spells out the home folder, since reports are shared."""
    if isinstance(path, str):
        return shlex.quote(path)
    home = Path.home().resolve()
    roots = [root for root in (folder, home) if path.is_relative_to(root)]
    if not roots:
        return shlex.quote(str(path))
    root = max(roots, key=lambda root: len(root.parts))
    below = shlex.quote(path.relative_to(root).as_posix())
    if root != folder:
        return f"~/{below}"
    return f"./{below}" if below.lstrip("'").startswith("-") else below


def how_to_repeat(run: Run) -> Repeat:
    """The command and a note on it, or a note alone if the run cannot be repeated."""
    parent = run.parent
    if run.dataset() is None:
        return Repeat("Its dataset was removed or replaced, so this run cannot be repeated exactly.", "")
    if parent and not parent.is_trained:
        return Repeat(f"It began from run {parent.id}, which was removed, so it cannot be repeated exactly.", "")

    workspace = run.workspace
    folder = workspace.path.parent
    words = ["she train", _shell_path(workspace.address_of(run.dataset_path), folder)]
    if workspace.is_remote:
        note = f"In a folder with a copy of {workspace.address_of(run.config_path)}"
        words += ["--workspace", shlex.quote(workspace.location), "--config", run.config_path.name]
    else:
        note = "In the folder that holds the workspace"
        if workspace.path.name != DEFAULT_WORKSPACE:
            words += ["--workspace", _shell_path(workspace.path, folder)]
        words += ["--config", _shell_path(run.config_path, folder)]
    words += ["--steps", str(run.training()["planned_steps"])]
    if run.parent_id:
        words += ["--from", run.parent_id]
    elif run.settings.train.warm_start:  # There was no champion then.
        words += ["--set", "train.warm_start=false"]
    words.append("--evaluate")
    return Repeat(f"{note}, this trains on the same rows again:", " ".join(words))
