"""What Prefect adds to the stages, and what a rerun with nothing to do costs.

    python benchmarks/flow.py [SOURCE] [--steps N]

It runs the same job in two fresh workspaces: through `she run`, and as plain Python without Prefect.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WITHOUT_PREFECT = """
import sys
from flows.jobs.request import Request
from flows.jobs.stages import run_job
run_job(Request(sys.argv[2:], "plain", settings={"train.steps": int(sys.argv[1])}))
"""


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("sources", nargs="*", type=lambda source: str(Path(source).resolve()))
    cli.add_argument("--steps", default="550", help="the default makes a run of about a minute on two cores")
    arguments = cli.parse_args()
    she = [Path(sys.executable).with_name("she"), "run", *arguments.sources, "--steps", arguments.steps]
    plain = [sys.executable, "-c", WITHOUT_PREFECT, arguments.steps, *arguments.sources]
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, command in {"stages": plain, "flow": she, "stages_again": plain, "flow_again": she}.items():
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds[name] = time.perf_counter() - started
    ratios = {"flow_adds": seconds["flow"] - seconds["stages"], "rerun_share": seconds["flow_again"] / seconds["flow"]}
    print(json.dumps(seconds | ratios, indent=1))


if __name__ == "__main__":
    main()
