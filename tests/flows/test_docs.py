"""The manual's commands and examples run, on a toy corpus and a tiny model, and its links lead somewhere."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flows.cli.app import parse
from flows.cli.main import main
from flows.jobs.workspace import Workspace
from flows.server import ANY_PORT, local_server
from she_model.metrics import meteor_jar
from tests.support import SHE, TINY_ARGUMENTS, commit_all, wait_for, write_corpus, write_files

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
# What needs a cluster or whole public corpora is only parsed here. Other tests run it on parts that they set up.
ONLY_PARSED = re.compile(r"torchrun|DaskRunner|NeuralCodeSum|TL-CodeSum")
OTHER_PROGRAMS = re.compile(r"(\w+=\S+ )*(python3 -m venv|\. \.venv|pip |uv |pytest |prefect )")


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.S)
    lines = (re.sub(r"\s+#.*", "", line) for block in blocks for line in block.splitlines() if line)
    return [command for line in lines for command in line.split(" && ") if not OTHER_PROGRAMS.match(command)]


@pytest.fixture(scope="module")
def champion(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("manual")
    commit_all(write_corpus(folder / "corpus"))
    return run_stages(folder, folder / "corpus", train__steps=2)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Its server runs the flows of all pages, and it keeps their experiments, which several pages repeat."""
    workspace = Workspace(tmp_path_factory.mktemp("shared"))
    workspace.create()
    with local_server(workspace.server_path, [ANY_PORT]):
        yield workspace


def is_served(arguments):
    with open("schedule.log", "w") as log, subprocess.Popen([SHE, *arguments], stderr=log, stdout=log) as scheduler:
        wait_for(lambda: "Serving" in Path("schedule.log").read_text() or scheduler.poll() is not None)
        is_running = scheduler.poll() is None
        scheduler.kill()
    return is_running


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, champion, shared, tmp_path, monkeypatch):
    corpus = str(champion.workspace.path.with_name("corpus"))
    shutil.copytree(champion.workspace.path, tmp_path / "she-workspace")
    Workspace(tmp_path / "she-workspace").server_path.symlink_to(shared.server_path)
    shutil.copytree(champion.dataset_path, tmp_path / "DATASET")
    write_corpus(tmp_path / "src", files=3, start=40)
    write_files(tmp_path, {"src/a.py": "def f(x):\n    return x\n", "lines": "adds one .\n"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"func f(x int) int { return x }")))
    stand_ins = dict.fromkeys(("~/code/project", "SOURCE...", "CORPUS", "CORPUS/*"), corpus) | {"NAME": "f"}
    stand_ins |= dict.fromkeys(("$SHE_DATA/codexglue", "$SHE_DATA/codexglue/python"), "src")
    stand_ins["https://github.com/OWNER/NAME.git"] = f"git+file://{corpus}"
    stand_ins["1,2,3"] = "1,2"
    for command in commands_of(page):
        words = shlex.split(re.sub(r" [<>] .*", "", command))
        stand_ins["FILE"] = "lines" if "score" in words else "src/a.py"
        arguments = [stand_ins.get(word, word) for word in words[words.index("she") + 1 :]]
        if ONLY_PARSED.search(command):
            parse(arguments)
            continue
        arguments += [corpus] * (arguments == ["run"])
        arguments += [*TINY_ARGUMENTS, "--steps=2"] * (arguments[0] in ("run", "train", "experiment"))
        arguments += [f"--workspace={shared.path}"] * (arguments[0] == "experiment")
        if arguments[0] == "schedule":
            assert is_served(arguments), command
        else:
            assert main(arguments) == 0, command


def test_the_python_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    # The examples fine-tune the real base model, which is quick only on a few rows.
    write_corpus(tmp_path / "src", files=5, per_file=2)
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(examples)],
        cwd=tmp_path,
        env={"PATH": "", "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (page,) = tmp_path.glob("she-workspace/runs/*/report.html")
    assert done.stdout.count(str(page)) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    for path, _, heading in (link.partition("#") for link in re.findall(r"\]\((?!https:)([^)]+)\)", text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if heading else [""]
        assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading
    for path in re.findall(r"\b(?:schemas|pipelines|she_model|flows|tests|benchmarks)/[\w/]+\.py", text):
        assert (ROOT / path).exists(), path
