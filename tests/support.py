"""Small corpora and helpers that the tests share."""

import io
import os
import shutil
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from flows.cli.main import main
from flows.jobs.preprocess import preprocess
from flows.jobs.request import Request
from pipelines.languages.catalogue import language_named
from pipelines.parsing.rows import read_source
from schemas.dataset import SPLITS
from schemas.families import FAMILIES
from schemas.presets import preset

SHE = str(Path(sys.executable).with_name("she"))
DATA = Path(os.environ.get("SHE_DATA", "/nonexistent"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="SHE_DATA does not name the public corpora")
# The package with Scala's grammar has no wheel after Python 3.12.
MISSING_LANGUAGES = ("scala",) if sys.version_info >= (3, 13) else ()
needs_namespaces = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run(["unshare", "-rmn", "true"], capture_output=True).returncode,
    reason="This user cannot make namespaces",
)

WORD_MODELS = [name for name, family in FAMILIES.items() if family.network]
TINY = {
    "model.width": 32,
    "model.heads": 2,
    "model.head_size": 8,
    "model.feed_forward": 48,
    "model.decoder_layers": 1,
    "model.min_count": 5,
    "model.dropout": 0.1,
    "model.word_dropout": 0.05,
    "model.similar_dropout": 0.1,
    "train.weight_decay": 0.1,
    "train.fitted": [],
    "train.batch_rows": 16,
    "train.learning_rate": 0.01,
    "train.validations": 2,
    "train.max_words": 10,
    "search.max_words": 10,
    "search.beam": 2,
    "hardware.precision": "float32",
    "hardware.device": "cpu",
}
TINY_ARGUMENTS = [f"--set={key}={value}" for key, value in TINY.items()]

_FORMS = [
    ("get", "Return the {} of this record.", "return self.{}"),
    ("clear", "Forget every stored {}.", "self.{}.clear()"),
    ("count", "Count how many {} items exist.", "return len(self.{})"),
    ("has", "Tell whether a {} is set.", "return self.{} is not None"),
]


# The paper's graph and optimiser, for tests that hand stored rows straight to the trainer.
PLAIN = {
    "model__similar": 0,
    "model__identifiers": 0,
    "model__class_name": False,
    "model__copy_runs": False,
    "model__word_dropout": 0,
    "model__max_nodes": 150,
    "train__muon": False,
    "train__weight_decay": 0,
}


def tiny_settings(**changes):
    return preset("quick").updated(TINY | {key.replace("__", "."): value for key, value in changes.items()})


def noun(number):
    """A made-up word, so that a model can only get it right by copying."""
    return "z" + f"{number * 7919 % 100_000:05}".translate(str.maketrans("0123456789", "abcdefghik"))


def python_function(number):
    verb, summary, body = _FORMS[number % len(_FORMS)]
    word = noun(number)
    return f'def {verb}_{word}(self):\n    """{summary.format(word)}"""\n    {body.format(word)}\n\n'


def edited_function(number, edit):
    """Versions of one function, which differ in one call."""
    steps = "".join(f"    box.{noun(1000 + 10 * number + step)}(parcel)\n" for step in range(8))
    return f'def pack_{noun(number)}(box, parcel):\n    """Packs a {noun(number)}."""\n{steps}    box.seal_{edit}()\n\n'


def write_files(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(root)


def write_corpus(root, files=30, per_file=5, start=0):
    functions = {n: map(python_function, range(n * per_file, (n + 1) * per_file)) for n in range(start, start + files)}
    return write_files(root, {f"module_{n}.py": "".join(texts) for n, texts in functions.items()})


def build(folder, *sources, out="dataset", workers=1, name=None, **data):
    request = Request(
        [str(s) for s in sources], str(folder / "workspace"), name, settings={"data": data}, workers=workers
    )
    return preprocess(request, folder / out)


def rows_of(dataset, *splits):
    return [
        row | {"split": split}
        for split in splits or SPLITS
        for shard in dataset.shards(split)
        for row in pq.ParquetFile(shard).read().to_pylist()
    ]


def rejections_of(dataset):
    return pq.read_table(dataset.path / "rejected").to_pylist()


def outcomes(language, source):
    """Each function's columns, or else the reason for its rejection, by name."""
    content = source if isinstance(source, bytes) else source.encode()
    return {each.name: each.columns or each.reason for each in read_source(content, language_named(language))}


def she(*arguments, cwd, env=None, check=True):
    command = [SHE, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=400)
    assert not check or done.returncode == 0, done.stderr
    return done


def she_in_process(*arguments, cwd, env=None, check=True):
    """The same without the seconds of imports, for a test that needs no process of its own."""
    output, errors = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, chdir(cwd), redirect_stdout(output), redirect_stderr(errors):
        for name, value in (env or {}).items():
            patch.setenv(name, value)
        status = main(list(map(str, arguments)))
    assert not check or status == 0, errors.getvalue()
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def with_mount(mount, command, afterwards="true"):
    """A command that runs with a mount of its own."""
    tools = f"PATH={os.defpath}:/usr/sbin"
    script = f'({tools}; {mount}) && "$@"; status=$?; ({tools}; {afterwards}); exit $status'
    return [shutil.which("unshare"), "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh", *command]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "Waited too long."
        time.sleep(0.02)
    return result


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")
