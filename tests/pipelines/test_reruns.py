"""A rerun gives what a fresh job would, and what it keeps is keyed on all that it holds."""

import json
import logging
import os
import random
import shutil
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from flows.jobs.storage.prune import prune
from flows.jobs.workspace import Workspace
from pipelines import preprocess as job
from pipelines import store
from pipelines.dataset import work_items
from pipelines.preprocess import PARSING_CODE
from pipelines.sources import git, locations
from pipelines.sources.corpora import tables
from tests.support import build, commit_all, noun, python_function, rejections_of, rows_of, write_corpus, write_files


def in_workspace(workspace, source):
    return preprocess(Request([str(source)], str(workspace), workers=1))


def class_file(name, methods):
    lines = [f"class {name}:\n"]
    for number, remark, call in methods:
        lines.append(f'    def read_{noun(number)}(self):\n        """Reads the {noun(number)}. {remark}"""\n')
        lines.append(f"        return self.{noun(number)}.{call}()\n\n")
    return "".join(lines)


def change(files, generator, numbers):
    path, other = generator.sample(sorted(files), 2)
    methods = files[path][1]
    number, remark, call = methods[0]
    match generator.choice(["class", "remark", "code", "move", "rename", "copy", "delete", "shift", "break"]):
        case "class":
            files[path] = f"Renamed{next(numbers)}", methods
        case "remark":
            methods[0] = number, f"Remark {next(numbers)}.", call
        case "code":
            methods[0] = number, remark, f"call_{next(numbers)}"
        case "move":
            files[other][1].append(methods[0])
            methods[0] = next(numbers), "", "get"
        case "rename":
            files[f"moved/m{next(numbers)}.py"] = files.pop(path)
        case "copy":
            files[other][1].append((number, remark, generator.choice([call, "fetch"])))
        case "delete":
            del files[path]
        case "shift":
            methods.insert(0, (next(numbers), "", "get"))
        case "break":
            methods[0] = number, remark, "(("


def contents(dataset):
    """Of a function with copies, only that it is there."""
    rejected = [row for row in rejections_of(dataset) if row["reason"] == "syntax_error"]
    rows = rows_of(dataset)
    copied = {row["name"] for row in rejections_of(dataset) if row not in rejected}
    copied |= {row["name"] for row in rows if row["duplicate"]}
    single = {row["id"]: row | {"split": None, "holdout": None} for row in rows if row["name"] not in copied}
    return single, {row["name"] for row in rows}, rejected, dataset.manifest["counts"]["read"]


@pytest.mark.parametrize("seed", range(3))
def test_a_rerun_holds_the_rows_of_a_fresh_job(tmp_path, seed):
    generator, numbers, source = random.Random(seed), iter(range(10_000)), tmp_path / "source"
    files = {f"m{n}.py": (f"Store{n}", [(next(numbers), "", "get") for _ in range(3)]) for n in range(40)}
    for turn in range(6):
        shutil.rmtree(source, ignore_errors=True)
        write_files(source, {path: class_file(*held) for path, held in files.items()})
        rerun, fresh = in_workspace(tmp_path / "kept", source), in_workspace(tmp_path / f"fresh{turn}", source)
        assert contents(rerun) == contents(fresh)
        # One change at a time must be noticed as surely as several.
        for _ in range(1 if turn % 2 else 6):
            change(files, generator, numbers)


@pytest.mark.parametrize(
    ("old", "new", "model_reads_it"),
    [
        ("Store0", "Shop0", True),
        ("Reads the", "Fetches the", True),
        ("Ask for the key.", "Ask nobody.", False),
        ("class Store0", "\nclass Store0", False),
        ("# end", "def broken(:", False),
    ],
)
def test_any_stored_change_gives_a_new_dataset(tmp_path, old, new, model_reads_it):
    text = class_file("Store0", [(900, "Ask for the key.", "get")]) + "# end\n"
    source = write_files(write_corpus(tmp_path / "source", files=10), {"store.py": text})
    before = in_workspace(tmp_path / "workspace", source).manifest
    assert in_workspace(tmp_path / "workspace", source).manifest == before
    after = in_workspace(tmp_path / "workspace", write_files(source, {"store.py": text.replace(old, new)})).manifest
    assert after["digest"] != before["digest"]
    assert (after["rows_digest"] != before["rows_digest"]) == model_reads_it


def test_pruning_leaves_nothing_of_a_deleted_file_and_keeps_the_rest_of_the_cache(tmp_path, caplog):
    source = write_files(write_corpus(tmp_path / "source"), {"gone.py": python_function(900)})
    in_workspace(tmp_path / "workspace", source)
    (source / "gone.py").unlink()
    expected = rows_of(in_workspace(tmp_path / "workspace", source))
    prune(Workspace(tmp_path / "workspace"), keep=1)
    cached = [pa.ipc.open_file(file).read_all() for file in tmp_path.glob("workspace/series/*/stage/*/*.arrow")]
    assert sorted(pa.concat_tables(cached)["name"].to_pylist()) == sorted(row["name"] for row in expected)
    with caplog.at_level(logging.INFO, "she"):
        assert rows_of(in_workspace(tmp_path / "workspace", source)) == expected
    assert "Parsing 0 of 30 " in caplog.text


def test_the_parse_cache_is_keyed_on_all_code_that_the_parser_imports():
    script = "import sys, pipelines.parsing.rows, pipelines.parsing.sketches; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    ours = {name for name in imported if name.startswith(("pipelines.", "schemas."))}
    assert "pipelines.parsing.graph" in ours
    assert {name for name in ours if not name.startswith((*PARSING_CODE, "schemas.io", "schemas.errors"))} == set()


@pytest.fixture
def reads(monkeypatch):
    """What a job reads, unpacks, clones, decodes or decides. Every file is old enough to be known by its metadata."""
    monkeypatch.setattr(store, "SETTLING_SECONDS", -1)
    done = []
    watched = {work_items: "read_file", locations: "unpack", git: "check_out", tables: "records_of", job: "decide"}
    for module, name in watched.items():
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, real=real: done.append(name) or real(*given))
    return done


def write_sources(folder, verb):
    """The sizes of all files are the same for any verb of six letters."""
    texts = [python_function(4 * number + 1).replace("Forget", verb) for number in range(4)]
    write_files(folder, {"code/a.py": texts[0], "cloned/a.py": texts[1]})
    write_files(folder, {"a.jsonl": json.dumps({"code": texts[2], "language": "python"})})
    with zipfile.ZipFile(folder / "packed.zip", "w") as archive:
        archive.writestr("a.py", texts[3])
    commit_all(folder / "cloned")
    return [folder / "code", f"git+file://{folder}/cloned", folder / "a.jsonl", folder / "packed.zip"]


def verbs_in(dataset):
    return [row["summary"].split()[0] for row in rows_of(dataset)]


def test_what_is_unchanged_is_known_by_its_metadata(tmp_path, reads):
    sources = write_sources(tmp_path, "Forget")
    first = build(tmp_path, *sources)
    reads.clear()
    assert build(tmp_path, *sources) == first
    assert reads == []
    assert build(tmp_path, *sources, min_summary_words=1).manifest["counts"]["kept"] == 4
    assert reads == ["decide"]

    (shard,) = first.shards("test")
    pq.write_table(pq.read_table(shard).drop_columns("summary"), shard)
    assert verbs_in(build(tmp_path, *sources, min_summary_words=1)) == ["Forget"] * 4

    times = {file: file.stat() for file in (tmp_path / "code/a.py", *sources[2:])}
    write_sources(tmp_path, "Remove")
    for file, before in times.items():
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verbs_in(build(tmp_path, *sources)) == ["Remove"] * 4


def test_an_edit_within_one_tick_of_the_clock_is_noticed(tmp_path, monkeypatch):
    now = time.time()

    def stat_with_a_stopped_clock(path):
        times = {"st_mtime": now, "st_ctime": now, "st_mtime_ns": 0, "st_ctime_ns": 0}
        return SimpleNamespace(st_size=os.stat(path).st_size, st_ino=1, **times)

    monkeypatch.setattr(store, "os", SimpleNamespace(**vars(os) | {"stat": stat_with_a_stopped_clock}))
    monkeypatch.setattr(store, "time", SimpleNamespace(time=lambda: now + 1))
    build(tmp_path, *write_sources(tmp_path, "Forget"))
    sources = write_sources(tmp_path, "Remove")
    monkeypatch.setattr(store, "time", SimpleNamespace(time=lambda: now + 60))
    assert verbs_in(build(tmp_path, *sources)) == ["Remove"] * 4


def test_a_header_lends_its_comments_across_sources_and_after_a_change(tmp_path, reads):
    body = "".join(f"int get_{noun(n)}(int x) {{ return x + {noun(n)}; }}\n" for n in range(3))
    source = write_files(tmp_path / "project", {".git/HEAD": "", "src/a.c": f'#include "a.h"\n{body}'})
    for verb in ("Adds", "Sums"):
        header = "".join(f"/** {verb} the {noun(n)}. */\nint get_{noun(n)}(int x);\n" for n in range(3))
        write_files(source, {"include/a.h": header})
        assert verbs_in(build(tmp_path, source / "src", source / "include")) == [verb] * 3


def test_a_file_in_two_sources_is_read_once(tmp_path):
    source = write_corpus(tmp_path / "project/src", files=2).parent
    dataset = build(tmp_path, source, source / "src")
    assert (dataset.manifest["counts"]["read"], {row["repo"] for row in rows_of(dataset)}) == (10, {"src"})
