"""The commands that neither read a dataset nor run a model."""

from pathlib import Path

from flows.cli.logs import silence_prefect
from flows.cli.options import OutputOptions, RunnerOptions, WorkspaceOptions
from flows.cli.output import print_json, print_result, table
from flows.cli.project import away_from_found_files
from flows.cli.values import File, Flag, RunName
from schemas.errors import SheError
from schemas.hub_names import full_name, is_hub_name


def score(
    *, predictions: File, references: File, tokenise: Flag = False, output: OutputOptions = OutputOptions()
) -> None:
    """Score any system's output.

    For example:
        she score --predictions predicted.txt --references expected.txt

    Args:
        predictions: The system's summaries, one on each line.
        references: The right summaries, one on each line.
        tokenise: Lower-case both files and split off punctuation, as datasets do.
    """
    from flows.jobs.scoring.score import score_files

    scores = score_files(predictions, references, tokenise)
    print_result(output, scores, table(list(scores.items())))


def _needed_by(stored_model: str, place: WorkspaceOptions) -> tuple[str, str]:
    """The name and the revision of the pretrained model that a run or a model's folder needs."""
    from flows.jobs.storage.model_folders import model_folder_in, model_settings
    from flows.jobs.storage.shipped import shipped_folder

    folder = shipped_folder(stored_model) or model_folder_in(Path(stored_model))
    if (folder / "config.json").is_file():
        settings = model_settings(folder)
    elif "/" in stored_model:
        raise SheError(f"{stored_model} holds no model. For one on the Hub, write hf:OWNER/NAME.")
    else:
        settings = place.find_run(stored_model).settings.model
    if not is_hub_name(settings.name):
        raise SheError(f"{stored_model} needs no pretrained model, so there is nothing to download.")
    return settings.name, settings.revision


def download(
    model: RunName,
    /,
    *,
    revision: str | None = None,
    place: WorkspaceOptions = WorkspaceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Fetch a pretrained model from the Hugging Face Hub.

    For example:
        she download hf:HuggingFaceTB/SmolLM2-135M-Instruct
        she download smollm

    Args:
        model: hf:OWNER/NAME, or a shipped model, a run or a model's folder that needs a pretrained model.
        revision: A branch, tag or commit of hf:OWNER/NAME. By default, the newest.
    """
    from she_model.families.hub import files

    if is_hub_name(model):
        name = full_name(model)
    elif revision:
        raise SheError("A stored model names the revision that it needs. Drop --revision, or write hf:OWNER/NAME.")
    else:
        name, revision = _needed_by(model, place)
    snapshot = files.download(name, revision or "")
    print_result(output, {"model": name, "revision": snapshot.revision, "path": snapshot.folder}, snapshot.folder)


def doctor(
    *,
    place: WorkspaceOptions = WorkspaceOptions(),
    runner: RunnerOptions = RunnerOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Check this machine, and name the fix for anything amiss.

    For example:
        she doctor --workspace /shared/she
    """
    silence_prefect()
    workspace = place.open()
    with away_from_found_files(runner.runner_options):
        from flows.cli.doctor import examine
        from pipelines.beam.runner import BeamRunner

        beam_runner = BeamRunner(runner.runner, runner.workers, list(runner.runner_options))
        findings = {}
        for name, finding in examine(workspace, beam_runner):
            findings[name] = finding
            if not output.json:  # A check may take seconds, so each is printed as it ends.
                print(f"{finding.status:8}{name:11}{finding.detail}", flush=True)
    if output.json:
        print_json({name: finding._asdict() for name, finding in findings.items()})
    failed = [name for name, finding in findings.items() if finding.status == "problem"]
    if failed:
        raise SheError(f"These checks failed: {', '.join(failed)}. Each names its fix.")
