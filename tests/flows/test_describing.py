"""`she describe`, `she annotate` and `she export`, with a model that has learnt the test corpus."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml

from flows.describing.describer import Describer
from flows.jobs.export import export
from schemas.errors import SheError
from schemas.words import reference_of
from tests.support import (
    SHE,
    build,
    commit_all,
    git,
    noun,
    python_function,
    rows_of,
    she,
    she_in_process,
    write_corpus,
    write_files,
)

NEW = "def get_colour(self):\n    return self.colour\n\n\ndef clear_cache(self):\n    self.cache.clear()\n"
ODD = "def frobnicate(a, b):\n    while a < b:\n        yield a ** b\n"


def undocumented(number):
    return re.sub(r' *""".*\n', "", python_function(number))


@pytest.fixture(scope="module")
def run(tmp_path_factory, run_stages):
    folder = tmp_path_factory.mktemp("describing")
    corpus = write_corpus(folder / "src", files=80, per_file=8)
    # Functions whose summaries nobody could guess, so that the confidence has something to tell apart.
    for n in range(80):
        summary = " ".join(noun(9000 + 5 * n + k) for k in range(5))
        with (corpus / f"module_{n}.py").open("a") as file:
            for k in range(3):
                name, other = noun(3000 + 3 * n + k), noun(4000 + 3 * n + k)
                file.write(f'def {name}(a, b):\n    """{summary}"""\n    while a < b:\n        yield {other}(a)\n\n')
    return run_stages(folder, corpus, train__steps=200, model__min_count=10)


@pytest.fixture
def ask(run, tmp_path):
    def command(*arguments, launch=she_in_process, **options):
        return launch(*arguments, "--workspace", run.workspace.path, cwd=tmp_path, **options)

    return command


@pytest.fixture(scope="module")
def describer(run):
    return Describer.load(workspace=run.workspace.path, settings={"hardware.precision": "float32"})


def test_describe_reads_files_and_folders(ask, tmp_path):
    ignored = {f"src/{folder}/x.py": NEW for folder in (".venv", "node_modules", "build")}
    write_files(tmp_path, {"src/a b.py": NEW, "src/.gitignore": "build\n", "src/.venv/pyvenv.cfg": ""} | ignored)
    write_files(tmp_path, {"Lone.go": "package a\nfunc Add() { x++ }\n", "bad.py": b"\0", "notes.txt": ""})
    done = ask("describe", "src", "Lone.go", "bad.py", "notes.txt", "src/a b.py", "--json", "--candidates", "2")
    first, second, go = json.loads(done.stdout)
    assert [(each["path"], each["name"], each["line"]) for each in (first, second, go)] == [
        ("src/a b.py", "get_colour", 1),
        ("src/a b.py", "clear_cache", 5),
        ("Lone.go", "Add", 2),
    ]
    assert (first["summary"], second["summary"]) == ("Return the colour of this record.", "Forget every stored cache.")
    assert first["confidence"] > go["confidence"]
    assert len({each["summary"] for each in first["candidates"]}) == 2
    assert "bad.py: binary" in done.stderr and "notes.txt: its name tells no language" in done.stderr


def test_describe_reads_standard_input_and_loads_neither_beam_nor_prefect(run, tmp_path):
    command = [sys.executable, "-X", "importtime", SHE, "describe", "--language", "python", "--run", run.model_path]
    done = subprocess.run(command, input=NEW, capture_output=True, text=True, cwd=tmp_path)
    assert re.fullmatch(
        r"-:1: get_colour \[(0\.\d\d|1\.00)\] Return the colour of this record\.", done.stdout.split("\n")[0]
    )
    assert "torch" in done.stderr and not re.search(r"\| +(apache_beam|prefect|datasets|nltk)$", done.stderr, re.M)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["describe", "missing.py"], "missing.py does not exist"),
        (["describe", "-"], "Add --language"),
        (["describe", ".", "--language", "cobol"], "Unknown language cobol"),
        (["annotate", ".", "--min-confidence", "50"], "must be from 0 to 1"),
        (["annotate", ".", "--since", "HEAD"], "in no git repository"),
        (["describe", ".", "--run", "no/folder"], "config.json is missing"),
        (["describe", ".", "--set", "model.width=8"], "fixed when the model was trained"),
    ],
)
def test_a_mistake_gets_one_line(ask, tmp_path, arguments, message):
    write_files(tmp_path, {"a.py": NEW})
    done = ask(*arguments, check=False)
    assert done.returncode and message in done.stderr and done.stderr.count("\n") == 1


def test_a_name_outside_the_locale_is_escaped(ask, tmp_path):
    write_files(tmp_path, {"a.py": "def größe(self):\n    return 1\n"})
    assert "gr\\xf6\\xdfe" in ask("describe", "a.py", launch=she, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_describe_gives_the_summaries_of_evaluate(run, describer):
    predictions = pq.read_table(run.path / "predictions.parquet").to_pylist()
    files = [run.workspace.path.parent / "src" / path for path in {row["path"] for row in predictions}]
    described = {each.name: each for each in describer.describe_files(files)}
    assert len(described) == len(predictions) > 50
    for row in predictions:
        words = list(dict.fromkeys(re.findall(r"\w+", row["she"])))
        assert list(dict.fromkeys(re.findall(r"\w+", described[row["function"]].summary.lower()))) == words
    unchanged = [row for row in predictions if reference_of(described[row["function"]].summary) == row["she"]]
    assert len(unchanged) > 10
    for row in unchanged:
        assert described[row["function"]].confidence == pytest.approx(row["confidence"], abs=1e-3)


def test_the_report_shows_that_confident_summaries_are_better(run):
    kept = run.metrics()["by_confidence"]
    assert kept[4]["rouge_l"] > kept[-1]["rouge_l"] + 10 and kept[-1]["rows"] == run.metrics()["rows"]
    assert "% of functions kept" in (run.path / "report.html").read_text()
    assert "min-confidence" in (run.path / "report.md").read_text().replace("\\", "")


def test_the_python_interface(describer):
    batch = describer.describe_batch(
        [NEW, "x = 1", "class Shelf:\n" + "".join("    " + line for line in ODD.splitlines(True))], "python"
    )
    assert [[(each.class_name, each.name) for each in found] for found in batch] == [
        [("", "get_colour"), ("", "clear_cache")],
        [],
        [("Shelf", "frobnicate")],
    ]
    assert batch[2][0].confidence < min(0.2, batch[0][0].confidence)
    assert describer.describe("# coding: latin-1\ndef größe(): return 1", "python")[0].name == "größe"
    assert [node["value"] for node in describer.graphs(NEW, "python")[0]["nodes"][:3]] == [
        "function_definition",
        "get",
        "colour",
    ]
    with pytest.raises(SheError, match="Unknown language"):
        describer.describe(NEW, "cobol")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("php", "\nfunction add($a) { return $a; }"),
        ("php", "\npublic function add($a) { return $a; }"),
        ("javascript", "\nstatic add(a) { return a; }"),
        ("java", "\npublic add(int a) { this.a = a; }"),
        ("python", "\n    def add(self):\n        return 1\n"),
        ("cpp", "\nint add() const override { return 1; }"),
    ],
)
def test_a_method_may_come_without_its_class(describer, language, text):
    assert [(each.name, each.line, each.class_name) for each in describer.describe(text, language)] == [("add", 2, "")]


def test_the_patch_applies_and_equals_writing(ask, run, tmp_path):
    files = {
        "plain.py": NEW + "\n\n" + ODD,
        "sub dir/crlf é.py": NEW.replace("\n", "\r\n").encode(),
        'no "newline".py': "def has_key(self): return self.key is not None",
        "latin.py": ("# coding: latin-1\nx = 'é\f'\n" + NEW).encode("latin-1"),
    }
    patched, written = (write_files(tmp_path / name, files) for name in ("patched", "written"))
    commit_all(tmp_path)
    command = [SHE, "annotate", ".", "--run", run.model_path, "--min-confidence=0"]
    patch = subprocess.run(command, cwd=patched, capture_output=True, check=True).stdout
    subprocess.run(["git", "apply"], cwd=patched, input=patch, check=True, capture_output=True)
    assert "Wrote 8 comments in 4 files" in ask("annotate", "written", "--write", "--min-confidence=0").stderr
    for name in files:
        assert b"[she]" in (patched / name).read_bytes() == (written / name).read_bytes()
    assert ask("annotate", "written", "--min-confidence=0").stdout == ""


def test_by_default_only_a_confident_summary_is_written(ask, tmp_path):
    plain = "class ShoppingCart {\n    public ShoppingCart() { items = new ArrayList<>(); }\n}\n"
    write_files(tmp_path, {"Cart.java": plain, "odd.py": ODD})
    assert "trusted only for the shipped models" in ask("annotate", ".", "--write").stderr
    assert (tmp_path / "Cart.java").read_text() == plain
    assert "Left 1 of 2 undocumented functions alone" in ask("annotate", ".", "--write", "--run=base").stderr
    assert "[she]" in (tmp_path / "Cart.java").read_text()
    assert (tmp_path / "odd.py").read_text() == ODD


def test_writing_hides_no_inherited_docstring_unless_all_is_asked(ask, tmp_path):
    pipes = "class Pipe:\n    def close(self):\n        'Releases it.'\n\nclass FilePipe(Pipe):\n"
    pipes += "    def close(self):\n        self.file.close()\n"
    hall = "/// <summary>Counts.</summary>\nclass Hall {\n  int Seats() {\n    int InRow() { return 1; }\n  }\n}\n"
    write_files(tmp_path, {"pipes.py": pipes, "test_a.py": NEW, "hall.cs": hall})
    usual = json.loads(ask("annotate", ".", "--write", "--json", "--min-confidence", "0").stdout)
    assert [each["name"] for each in usual] == ["Seats"] and (tmp_path / "pipes.py").read_text() == pipes
    others = json.loads(ask("annotate", ".", "--write", "--json", "--min-confidence", "0", "--all").stdout)
    assert [each["name"] for each in others] == ["close", "get_colour", "clear_cache"]


def test_writing_keeps_modes_and_links_and_reports_what_it_cannot_change(ask, tmp_path):
    names = ["src/tool.py", "src/locked.py", "elsewhere/target.py", "src/twin.py", "src/node_modules/x.py"]
    write_files(tmp_path, dict.fromkeys(names, NEW))
    (tmp_path / "src/tool.py").chmod(0o751)
    (tmp_path / "src/locked.py").chmod(0o444)
    (tmp_path / "link.py").symlink_to("elsewhere/target.py")
    os.link(tmp_path / "src/twin.py", tmp_path / "twin")
    done = ask("annotate", "src", "link.py", "--write", "--min-confidence=0", check=False)
    assert done.returncode == 1 and "locked.py: it is read-only" in done.stderr and "hard links" in done.stderr
    assert [name for name in names if "[she]" in (tmp_path / name).read_text()] == [names[0], names[2]]
    assert stat.S_IMODE((tmp_path / "src/tool.py").stat().st_mode) == 0o751 and (tmp_path / "link.py").is_symlink()
    assert not list(tmp_path.rglob("*.partial"))


def test_check_since_a_revision_lists_only_the_functions_that_changed(ask, tmp_path):
    write_files(tmp_path, {"a.py": undocumented(0) + undocumented(1), "moved.py": undocumented(2)})
    commit_all(tmp_path)
    git(tmp_path, "config", "filter.trap.clean", "touch sprung")
    git(tmp_path, "mv", "moved.py", "renamed.py")
    assert ask("annotate", ".", "--check", "--since", "HEAD").stdout == ""
    edited = "# A new first line.\n" + undocumented(0) + undocumented(1).replace("(self)", "(self, now)")
    write_files(tmp_path, {"a.py": edited, "new.py": undocumented(3), ".gitattributes": "* filter=trap\n"})
    done = ask("annotate", ".", "--check", "--since", "HEAD", "--min-confidence", "0", check=False)
    assert done.returncode == 1
    assert [line.split(": ")[0] for line in done.stdout.splitlines()] == ["a.py:5", "new.py:1"]
    assert (tmp_path / "a.py").read_text() == edited and not (tmp_path / "sprung").exists()
    assert "no-such" in ask("annotate", ".", "--since", "no-such", check=False).stderr


def test_an_annotated_corpus_gives_the_same_dataset(ask, tmp_path):
    corpus = write_corpus(tmp_path / "src", files=6)
    for number, file in enumerate(sorted(corpus.iterdir())):
        file.write_text(file.read_text() + undocumented(500 + number))
    before = build(tmp_path, corpus, out="before")
    ask("annotate", "src", "--write", "--min-confidence", "0")
    after = build(tmp_path, corpus, out="after")
    assert rows_of(after) == rows_of(before)
    assert after.manifest["counts"]["rejected"] == {"machine_written": 6}


def test_an_export_stands_alone_and_holds_training_text_only_if_asked(ask, run, tmp_path, describer):
    done = ask("export", "--out", "public")
    assert "--with-training-text" in done.stderr
    whole = export(run, tmp_path / "whole", with_training_text=True)
    public = shutil.move(tmp_path / "public", tmp_path / "a moved one")
    assert sorted(os.listdir(public)) == [
        ".gitattributes",
        "README.md",
        "config.json",
        "model.safetensors",
        "seen.safetensors",
        "usage.json",
    ]
    everything = b"".join(file.read_bytes() for file in public.iterdir())
    assert noun(0).encode() not in everything and str(tmp_path.parent).encode() not in everything
    assert noun(0) in str(pq.read_table(whole / "index-functions.parquet")["reference"].to_pylist())
    exported = Describer.load(whole, settings={"hardware.precision": "float32"})
    assert exported.describe(NEW, "python") == describer.describe(NEW, "python")
    assert Describer.load(public).describe(NEW, "python")[0].summary
    header = yaml.safe_load((whole / "README.md").read_text().split("---\n")[1])
    scores = {each["type"]: each["value"] for each in header["model-index"][0]["results"][0]["metrics"]}
    assert scores["rouge_l"] == round(run.metrics()["systems"]["she"]["rouge_l"], 2)
    assert not list(export(run, whole).glob("index-*"))
    for occupied in (tmp_path, run.model_path):
        with pytest.raises(SheError, match="holds other files"):
            export(run, occupied)


@pytest.mark.parametrize("file", ["index-functions.parquet", "usage.json", "model.safetensors"])
def test_a_damaged_export_is_named(run, tmp_path, file):
    folder = export(run, tmp_path / "model", with_training_text=True)
    (folder / file).write_bytes((folder / file).read_bytes()[:40])
    with pytest.raises(SheError, match=r"damaged|truncated"):
        Describer.load(folder)
