import json
import subprocess
import sys
import xml.dom.minidom

import pyarrow.parquet as pq
import pytest

from flows.jobs.scoring.score import score_files
from schemas.errors import SheError
from she_model.metrics import meteor_jar
from tests.support import TINY_ARGUMENTS, she, she_in_process, write_corpus, write_files


@pytest.mark.parametrize("command", [[], ["run"], ["annotate"]])
def test_help_loads_nothing_heavy(tmp_path, command):
    imported = she(*command, "--help", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "flows.cli.main" in modules
    assert modules.isdisjoint({"torch", "apache_beam", "prefect", "pyarrow", "pydantic"})


def test_a_run_with_nothing_to_do_need_not_load_torch():
    code = "import sys, flows.jobs.stages; sys.exit('torch' in sys.modules or 'apache_beam' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


# These import Prefect or Beam, which must add no line of their own.
WITH_A_PROCESS = {
    "run bare",
    "run good --workspace bare",
    "schedule good --cron often",
    "preprocess bare --out data",
    "preprocess good --out data --runner Nothing",
}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing", "missing does not exist"),
        ("run good missing", "missing does not exist"),
        ("run bare", "No documented function is usable (1 no comment)"),
        ("run good --set train.stepz=3", "Did you mean train.steps?"),
        ("run good --preset slow", "Unknown preset slow"),
        ("run good --minutes 0", "must be above 0"),
        ("run good --config bare/a.py", "not valid TOML"),
        ("run good --workspace bare", "holds other files"),
        ("schedule good --cron often", "not a cron expression"),
        ("preprocess good text --out data", "text holds no code"),
        ("preprocess bare --out data", "No documented function"),
        ("preprocess good --out data --language cobol", "Unknown language cobol"),
        ("preprocess good --out data --runner Nothing", "Cannot use the runner"),
        ("train good", "Make one with `she preprocess"),
        ("evaluate latest", "Make one with `she run`"),
        ("report champion", "no champion yet"),
        ("graph bare/a.py --function g", "has no function g. It has f."),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path, arguments, message):
    write_corpus(write_files(tmp_path, {"bare/a.py": "def f(): return 1", "text/a.txt": "Words."}) / "good", files=3)
    before = sorted(tmp_path.rglob("*"))
    call = she if arguments in WITH_A_PROCESS else she_in_process
    done = call(*arguments.split(), cwd=tmp_path, check=False)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Parsing")]
    assert message in line
    assert (done.returncode > 0, done.stdout, sorted(tmp_path.rglob("*"))) == (True, "", before)


def test_the_stages_one_by_one_without_java(tmp_path):
    long = 'def long():\n    """' + "Word " * 70 + '"""\n' + "    f(x)\n" * 250
    rows = [{"code": long, "docstring": "Word " * 70, "language": "python", "split": s} for s in ("train", "test")]
    write_files(tmp_path, {"t.jsonl": "\n".join(map(json.dumps, rows))})
    manifest = json.loads(she_in_process("preprocess", "t.jsonl", "--out=data", "--json", cwd=tmp_path).stdout)
    assert manifest["splits"]["test"]["cut"] == 1
    trained = she_in_process("train", "data", "--steps=2", *TINY_ARGUMENTS, cwd=tmp_path, env={"PATH": ""})
    assert trained.stderr.index("needs Java") < trained.stderr.index("Training")
    run = tmp_path / "she-workspace" / "runs" / trained.stdout.strip()
    assert "Run `she evaluate" in she_in_process("report", "latest", cwd=tmp_path, check=False).stderr
    metrics = json.loads(she_in_process("evaluate", run.name, "--json", cwd=tmp_path, env={"PATH": ""}).stdout)
    assert list(metrics["systems"]["she"]) == ["bleu", "bleu_corpus", "bleu_codexglue", "rouge_l", "meteor"]
    (row,) = pq.read_table(run / "predictions.parquet").to_pylist()
    assert (len(row["reference"].split()), row["seen"], row["name"]) == (70, True, "long .")
    assert she_in_process("report", "champion", cwd=tmp_path).stdout.strip() == str(run / "report.html")


def test_graph_formats(tmp_path):
    write_files(tmp_path, {"a.py": "def f(): pass\nclass A:\n    def g(self): return self < '\"&'"})
    graph = json.loads(she_in_process("graph", "a.py", "--function=A.g", cwd=tmp_path).stdout)
    assert [node["value"] for node in graph["nodes"]][-3:] == ["self", "<", '""']
    assert {"source": 3, "target": 7, "type": "SameToken"} in graph["edges"]
    svg = xml.dom.minidom.parseString(
        she_in_process("graph", "a.py", "--function=g", "--format=svg", cwd=tmp_path).stdout
    )
    assert [text.firstChild.data for text in svg.getElementsByTagName("text")] == [
        node["value"] for node in graph["nodes"]
    ]
    assert she_in_process("graph", "a.py", "--function=g", "--format=dot", cwd=tmp_path).stdout.count(" -> ") == len(
        graph["edges"]
    )


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.setattr(meteor_jar, "why_unavailable", lambda: "Meteor 1.5 is left out.")

    def run(predictions, references):
        write_files(tmp_path, {"p": predictions, "r": references})
        return score_files(tmp_path / "p", tmp_path / "r")["rouge_l"]

    return run


@pytest.mark.parametrize(
    ("predictions", "references"),
    [
        ("a b\n\n", "a b\nc d\n"),
        ("\ufeffa b\r\nx\r\n\r\n\r\n", "a b\rc d"),
        ("a\u2028b\nx", "a b\nc d\n\n"),
        ("a b\n\nx\n", "a b\n\nc d\n"),
        ("2\t\n1\ta b\n", "1\ta b\n2\tc d\n"),
        ('"ID"\t"Text"\n"1"\t"a b"\n"2"\t"x"\n', "id\tsummary\n1\ta b\n2\tc d\n"),
        ('1\t"a ""b"""\n2\t"c"\n', '1\ta "b"\n2\tc\n'),
        ("Prediction\na b\nx\n", "Reference\na b\nc d\n"),
    ],
)
def test_score_reads_files_as_people_save_them(score, predictions, references):
    assert score(predictions, references) == 50


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        ("a\n", "a\nb\nc\n", "p has 1 lines and .*r has 3"),
        ('{"id": 1, "text": "a"}\n', "a\n", "looks like JSON"),
        ("1\ta\n2\tb\n", "a\nb\n", "ids in both files or in neither"),
        ("1\ta\n3\tb\n", "1\ta\n2\tb\n", "only one of them has the id 2"),
        ("id,text\n1,a\n2,b\n", "id,text\n1,a\n2,b\n", "looks like CSV"),
        ("a\n".encode("utf-16"), "a\n", "not UTF-8"),
    ],
)
def test_score_refuses_what_it_would_misread(score, predictions, references, message):
    with pytest.raises(SheError, match=message):
        score(predictions, references)
