"""How soon `she describe` answers for one file, and how fast it and `she annotate` go over a repository.

    python benchmarks/describe.py MODEL FILE FOLDER

MODEL is a model's folder. The yardstick for one file is `import torch`, timed in turn with it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

REPEATS = 7


def timed(*command: object) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return time.perf_counter() - started, done.stdout


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "file", "folder"):
        cli.add_argument(name, type=Path)
    arguments, she = cli.parse_args(), Path(sys.executable).with_name("she")
    options = ["--run", arguments.model, "--json"]
    pairs = [
        (timed(sys.executable, "-c", "import torch")[0], timed(she, "describe", arguments.file, *options)[0])
        for _ in range(REPEATS)
    ]
    importing, one_file = map(statistics.median, zip(*pairs, strict=True))
    result = {"import_torch": importing, "one_file": one_file, "one_file_beyond_import": one_file - importing}
    for command, more in (("describe", []), ("annotate", ["--all", "--min-confidence", "0"])):
        seconds, output = timed(she, command, arguments.folder, *options, *more)
        functions = len(json.loads(output))
        result |= {f"{command}_functions": functions, f"{command}_per_second": functions / seconds}

    from flows.describing.describer import Describer

    describer, started = Describer.load(arguments.model), time.perf_counter()
    functions = sum(1 for _ in describer.describe_files([arguments.folder]))
    result["python_per_second"] = functions / (time.perf_counter() - started)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
