"""Mutated input is read or refused, and nothing else. A refusal is a `SheError` or a counted rejection."""

import ast
import csv
import gzip
import io
import json
import shutil
import tarfile
import warnings
import zipfile
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from flows.jobs.scoring import score
from pipelines.languages.catalogue import LANGUAGES, language_named
from pipelines.parsing.rows import read_source, read_table_row, to_arrow
from pipelines.parsing.secrets import redact
from pipelines.parsing.summaries import first_sentence, summary_of
from pipelines.record import Record
from pipelines.rejection import Rejected
from schemas.errors import SheError
from schemas.presets import preset, settings_of
from schemas.settings_file import read_config, to_toml
from schemas.words import reference_of
from tests.pipelines.fuzzing import fuzz, mutated
from tests.pipelines.reading import corpus_of
from tests.pipelines.test_languages import SAMPLES
from tests.pipelines.test_writing import FILES, HOSTILE, annotate, bare
from tests.support import MISSING_LANGUAGES, python_function, write_files

CODE = [(name, sample[0].encode()) for name, sample in SAMPLES.items() if name in FILES]
CODE += [(name, bare(text).encode()) for name, text in FILES.items()]
CODE = [(name, text) for name, text in CODE if name not in MISSING_LANGUAGES]
COMMENTS = [
    b"/** Returns the {@code size} of a <b>list</b>, e.g. {@link A#b(int) this}. More.\n * @param x it */",
    b'"""area(r) -> float\n\n    Give :class:`~a.B` or ``c`` (see L{d<e>}), *now*.\n\n    Args: r\n    """',
    b'/// <summary>Adds <see cref="T:A"/> &amp; [b](http://u:secret@host/) to [`c`].</summary>\n/// <returns/>',
    b"# call-seq:\n#   a(b) -> c\n#\n# Adds +b+ to %sum. Key AKIA0123456789ABCDEF.",
    b"/*! \\brief Adds \\p a. ===== \n * TODO: if (a) { b = c; } Copyright (c) 2020 */",
    "// 返回两数之和。其余说明。\n//go:noinline".encode(),
    b"=begin\nSee Other#method\n=end",
]


def tables():
    rows = [
        {"code": python_function(n), "docstring": "Adds one.", "language": "python", "split": "test"} for n in (0, 1)
    ]
    text, parquet = io.StringIO(), io.BytesIO()
    csv.writer(text).writerows([rows[0], *map(dict.values, rows)])
    pq.write_table(pa.Table.from_pylist(rows), parquet, compression="none")
    tokens = {"docstring_tokens": "['Adds', '.']", "path": "a/b.py", "func_name": "A.b"}
    lines = "\n".join(json.dumps(row | tokens) for row in rows).encode()
    files = {"a.jsonl": lines, "a.json": json.dumps(rows).encode(), "a.csv": text.getvalue().encode()}
    return files | {"a.parquet": parquet.getvalue(), "a.jsonl.gz": gzip.compress(lines, mtime=0)}


def archives():
    zipped, tarred, code = io.BytesIO(), io.BytesIO(), python_function(0).encode()
    with zipfile.ZipFile(zipped, "w") as zip_file, tarfile.open(fileobj=tarred, mode="w") as tar_file:
        for name in ("a/b.py", "a/.git/HEAD", "a/" + "é" * 60 + ".py", "../c.py"):
            zip_file.writestr(zipfile.ZipInfo(name), code, zipfile.ZIP_DEFLATED)
            (member := tarfile.TarInfo(name)).size = len(code)
            tar_file.addfile(member, io.BytesIO(code))
    tar = tarred.getvalue()[:6144]
    return {"a.zip": zipped.getvalue(), "a.tar": tar, "a.tar.gz": gzip.compress(tar, mtime=0)}


CORPORA = [
    *({name: content} for name, content in (tables() | archives()).items()),
    {"test.token.code": b"1\tint f ( ) { return 1 > > 2 ; }\n", "test.token.nl": b"1\tgives one .\n"},
    {"test/code.original": b"int f ( ) { return STRING ; }\n", "test/javadoc.original": b"gives one .\n"},
    {
        "data_ps.declbodies.test": b"def f(): DCNL  DCSP return DCSP 1\n",
        "data_ps.descriptions.test.gz": gzip.compress(b"'Gives one. DCNL More.'\n", mtime=0),
        "data_ps.metadata.test": b"github/a/b/c.py 1\n",
    },
    {".gitignore": b"# Built\n*.o\n!keep/**/[a-c].py\n/build/\n", "a.py": python_function(0).encode()},
]


def stored(read, *arguments):
    """Whether that gives rows, which must fit a shard."""
    with suppress(Rejected):
        rows = [outcome.columns for outcome in read(*arguments) if outcome.columns]
        return bool(rows and to_arrow(rows))


def test_the_readers(tmp_path):
    def corpus(draw):
        files = dict(draw.choice(CORPORA))
        name = draw.choice(list(files))
        files[name] = mutated(files[name], list(files.values()), draw)
        shutil.rmtree(tmp_path / "case", ignore_errors=True)
        source = write_files(tmp_path / "case/source", files)
        try:
            units = corpus_of(tmp_path / "case", source / name if len(files) == 1 else source).units
        finally:
            assert all(source in file.parents for file in tmp_path.rglob("*.py"))
        records = [Record._make(row) for unit in units if unit.rows for row in json.loads(unit.content)]
        return any([stored(read_table_row, record) for record in records]) or not all(unit.rows for unit in units)  # noqa: C419

    def code(draw):
        language, sample = draw.choice(CODE)
        return stored(read_source, mutated(sample, [text for _, text in CODE], draw), language_named(language))

    def settings(draw):
        sample = "\n".join(
            line for line in to_toml(preset("best")).splitlines() if line[:1] == "[" or draw.random() < 0.1
        )
        write_files(tmp_path, {"a.toml": mutated(sample.encode(), COMMENTS, draw)})
        return to_toml(settings_of("quick", read_config(tmp_path / "a.toml")))

    def predictions(draw):
        sample = draw.choice([b"adds one .\n\ngives it .\n", b"1\tadds one .\n2\tgives it .\n"])
        write_files(tmp_path, {"p": mutated(sample, COMMENTS, draw), "r": sample})
        predicted, expected = score._paired(tmp_path / "p", tmp_path / "r")
        assert len(predicted) == len(expected)
        return True

    def check(draw):
        with suppress(SheError):
            return bool(draw.choice([corpus, corpus, corpus, code, code, settings, predictions])(draw))

    assert {True, None} <= set(fuzz(check, 500))


def test_the_comment_cleaners():
    def check(draw):
        comment = mutated(draw.choice(COMMENTS), COMMENTS, draw).decode(errors="replace")
        markup = draw.choice(list(LANGUAGES.values())).markup
        assert "\n" not in first_sentence(comment, markup)
        with suppress(Rejected):
            summary = redact(summary_of(comment, "add", markup))
            assert summary.encode() and summary == " ".join(summary.split())
            assert (reference := reference_of(summary)) and reference == " ".join(reference.split())
            return True

    assert set(fuzz(check, 2000)) == {True, None}


def python_tree(content):
    """CPython's own, without our docstrings."""
    with warnings.catch_warnings(action="ignore"), suppress(SyntaxError, ValueError, MemoryError, RecursionError):
        tree = ast.parse(content)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and "[she]" in (ast.get_docstring(node) or ""):
                del node.body[0]
        return ast.dump(tree)


def test_the_annotator():
    def check(draw):
        # Python comes up more often, since only there a second parser can judge the result.
        language, sample = draw.choice([each for each in CODE if each[0] == "python"] if draw.random() < 0.4 else CODE)
        before = mutated(sample, [sample], draw)
        summary = "A" + mutated(HOSTILE.encode(), COMMENTS, draw).decode(errors="replace")[: draw.choice([9, 300])]
        after = annotate(language, before, summary)
        if not isinstance(after, bytes) or after == before:
            return False
        remaining = iter(after)
        assert all(byte in remaining for byte in before.translate(None, b" \t\f")), (before, after)
        if language == "python" and (tree := python_tree(before)):
            assert python_tree(after) == tree, (before, after)
        again = annotate(language, after)
        assert again == after or not isinstance(again, bytes), (before, after)
        return True

    assert set(fuzz(check, 500)) == {True, False}
