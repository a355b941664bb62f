"""The commands that need neither a dataset nor a model."""

from flows.cli.logs import silence_prefect
from flows.cli.options import OutputOptions, RunnerOptions, WorkspaceOptions
from flows.cli.output import print_json, print_result, table
from flows.cli.values import File, Flag
from schemas.errors import SheError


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
    from flows.cli.doctor import examine
    from pipelines.beam.runner import BeamRunner

    beam_runner = BeamRunner(runner.runner, runner.workers, list(runner.runner_options))
    findings = {}
    for name, finding in examine(place.open(), beam_runner):
        findings[name] = finding
        if not output.json:  # A check may take seconds, so each is printed as it ends.
            print(f"{finding.status:8}{name:11}{finding.detail}", flush=True)
    if output.json:
        print_json({name: finding._asdict() for name, finding in findings.items()})
    failed = [name for name, finding in findings.items() if finding.status == "problem"]
    if failed:
        raise SheError(f"These checks failed: {', '.join(failed)}. Each names its fix.")
