import itertools
import json
import os
import resource
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch

from flows.jobs.train import train
from flows.jobs.workspace import Workspace
from schemas.dataset import Dataset
from schemas.errors import SheError
from schemas.settings import ModelSettings
from she_model.data import streaming
from she_model.data.added_nodes import InputBuilder
from she_model.data.batches import GRAPH_COLUMNS
from she_model.data.batching import BatchSize, Position
from she_model.data.streaming import TrainingStream, read_split
from she_model.data.vocabulary import Vocabulary, build_vocabulary
from she_model.families.word_model import WordModel
from she_model.hardware import choose_hardware
from she_model.inference.prediction import Predictor
from she_model.model import load_model
from she_model.training import stepper as stepper_module
from she_model.training.loop import Trainer
from she_model.training.stepper import Stepper
from tests.support import PLAIN, SHE, TINY_ARGUMENTS, she, tiny_settings, wait_for

TRAINING_COLUMNS = [*GRAPH_COLUMNS, "reference"]
NO_CONTEXT = InputBuilder(ModelSettings())


def split_rows(dataset, split="train"):
    return pa.concat_batches(list(read_split(dataset, split, TRAINING_COLUMNS)))


def new_stepper(dataset, **changes):
    settings = tiny_settings(**PLAIN | changes)
    model = WordModel.new(settings.model, build_vocabulary([split_rows(dataset)], settings.model), seed=1)
    return Stepper(model, settings, choose_hardware(settings.hardware))


def fit(dataset, stepper, steps, **options):
    plan = {"steps": steps, "validate_every": options.pop("validate_every", steps)}
    return Trainer(stepper, plan, **options).run(TrainingStream(dataset, BatchSize(16, 0), 1, NO_CONTEXT))


def gradients(stepper, rows):
    prepared = stepper.prepare(rows)
    stepper.backward(prepared, prepared.words)
    return torch.cat([parameter.grad.flatten() for parameter in stepper.network.parameters()])


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_the_model_learns_to_copy_words_outside_its_vocabulary(dataset, precision):
    stepper = new_stepper(dataset, hardware__precision=precision)
    fit(dataset, stepper, 120)
    rows, model = split_rows(dataset, "test"), stepper.model
    summaries = Predictor(model, stepper.hardware).summarise(rows, stepper.settings.search)
    assert [summary.text for summary in summaries] == rows["reference"].to_pylist()
    for summary in summaries:
        unknown = [
            copied
            for word, copied in zip(summary.text.split(), summary.copied, strict=True)
            if word not in model.vocabulary.words
        ]
        assert unknown == [True]


def test_the_loss_follows_its_reference_curve(dataset):
    """Tuning for speed must not change the model. If the mathematics is meant to change, record the new curve."""
    stepper = new_stepper(dataset, model__pre_norm=False, model__tie_embeddings=False, model__dropout=0)
    curve = [point["loss"] for point in fit(dataset, stepper, 24).curve][::3]
    assert curve == pytest.approx([4.2222, 4.024, 3.9506, 2.8085, 1.2723, 2.3231, 1.8751, 1.4754], rel=2e-3)


def test_the_best_weights_are_kept_and_patience_ends_the_run(dataset):
    stepper, scores, weights = new_stepper(dataset, train__patience=2), iter([1, 5, 4, 3]), []

    def validate():
        weights.append(stepper.network.embedding.words.detach().clone())
        return next(scores)

    state = fit(dataset, stepper, 100, validate=validate, validate_every=2)
    assert (state.step, state.best_step) == (8, 4)
    assert torch.equal(stepper.network.embedding.words, weights[1])


def test_clipping_and_the_step_equal_plain_adam(dataset):
    fused, plain = (new_stepper(dataset, model__dropout=0, train__clip=0.01) for _ in range(2))
    adam = torch.optim.Adam(plain.network.parameters(), 0.01)
    for rows in (split_rows(dataset)[:8], split_rows(dataset)[8:9]):
        fused.step(prepared := fused.prepare(rows), prepared.words, 0.01)
        gradients(plain, rows)
        torch.nn.utils.clip_grad_norm_(plain.network.parameters(), 0.01)
        adam.step()
    torch.testing.assert_close(fused.network.state_dict(), plain.network.state_dict(), atol=2e-4, rtol=0)


def test_a_batch_in_pieces_has_the_same_gradient(dataset, monkeypatch):
    stepper, rows = new_stepper(dataset, model__dropout=0), split_rows(dataset)[:21]
    whole = gradients(stepper, rows)
    monkeypatch.setattr(stepper_module, "_CPU_PIECE_NODES", 100)
    assert len(stepper.prepare(rows).pieces) > 3
    torch.testing.assert_close(gradients(stepper, rows), whole)


def test_a_batch_that_runs_out_of_memory_is_split(dataset):
    stepper, rows, limit = new_stepper(dataset, model__dropout=0), split_rows(dataset)[:21], 4
    whole = gradients(stepper, rows)
    # A real failure of the allocator, for any piece over the limit.
    stepper.network.register_forward_pre_hook(
        lambda _, inputs: torch.empty(2**58 * (len(inputs[0].nodes) > limit)) is None or None
    )
    torch.testing.assert_close(gradients(stepper, rows), whole)
    limit = 0
    with pytest.raises(SheError, match="One function does not fit"):
        gradients(stepper, rows)


@pytest.mark.parametrize("bad_steps", [range(10, 14), range(10, 1000)])
def test_a_loss_that_is_not_finite_reaches_no_checkpoint(dataset, tmp_path, bad_steps):
    stepper, steps = new_stepper(dataset), itertools.count()
    stepper.network.register_forward_hook(lambda _, __, loss: loss * (torch.nan if next(steps) in bad_steps else 1))
    if len(bad_steps) > 100:
        with pytest.raises(SheError, match="not finite at step 35"):
            fit(dataset, stepper, 48, checkpoint=tmp_path / "checkpoint")
    else:
        assert fit(dataset, stepper, 48, checkpoint=tmp_path / "checkpoint").curve[-1]["loss"] < 2
    assert all(tensor.isfinite().all() for tensor in safetensors.torch.load_file(tmp_path / "checkpoint").values())


def test_a_short_run_that_diverges_leaves_no_model(dataset, tmp_path):
    with pytest.raises(SheError, match="not finite"):
        train(Workspace(tmp_path), dataset, tiny_settings(train__steps=8, train__learning_rate=1e30))
    assert not list(tmp_path.glob("runs/*/model"))


def test_a_full_disk_keeps_the_last_checkpoint(dataset, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    fit(dataset, new_stepper(dataset), 2, checkpoint=checkpoint)
    good, limits = checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) // 2, limits[1]))
    try:
        with pytest.raises(SheError, match="Free some space"):
            fit(dataset, new_stepper(dataset), 4, checkpoint=checkpoint)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.read_bytes() == good
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", "checkpoint-previous"]


@pytest.mark.parametrize(
    "damage", [lambda good: good[:-9], lambda good: good[:-99] + bytes([good[-99] ^ 1]) + good[-98:]]
)
def test_a_damaged_checkpoint_costs_only_the_steps_since_the_one_before(dataset, tmp_path, caplog, damage):
    checkpoint, calm, resumed = tmp_path / "checkpoint", new_stepper(dataset), new_stepper(dataset)
    fit(dataset, calm, 4, checkpoint=checkpoint)
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with caplog.at_level("INFO", "she"):
        fit(dataset, resumed, 4, checkpoint=checkpoint)
    assert "is damaged" in caplog.text and "Resuming at step 3." in caplog.text
    assert all(map(torch.equal, calm.network.parameters(), resumed.network.parameters()))
    for file in tmp_path.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(SheError, match="Every checkpoint is damaged. Delete .*checkpoint and .*previous"):
        fit(dataset, new_stepper(dataset), 4, checkpoint=checkpoint)


def test_interrupted_runs_end_with_the_same_weights(dataset, tmp_path):
    command = ["train", str(dataset.path), "--steps=400", *TINY_ARGUMENTS]
    expected = (
        Workspace(tmp_path / "calm").path / "runs" / she(*command, "--workspace=calm", cwd=tmp_path).stdout.strip()
    )
    logs = []

    def saved():
        return [file.stat().st_mtime_ns for file in tmp_path.glob("she-workspace/runs/*/checkpoint-previous.*")]

    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        before = saved()
        job = subprocess.Popen([SHE, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: saved() != before)  # noqa: B023
        job.send_signal(number)
        logs.append(job.communicate()[1])
        assert job.returncode == (130 if number == signal.SIGINT else -number)
        assert "Traceback" not in logs[-1]
        assert json.loads(she("runs", "--json", cwd=tmp_path).stdout) == []
    for stopped, resumed in (logs[1:3], logs[2:4]):  # These two signals lose no step.
        assert f"Resuming at step {stopped.split('Stopped at step ')[1].split('.')[0]}." in resumed
    run = tmp_path / "she-workspace" / "runs" / she(*command, cwd=tmp_path).stdout.strip()
    assert (run / "model/model.safetensors").read_bytes() == (expected / "model/model.safetensors").read_bytes()
    curves = [json.loads((each / "model/training.json").read_text())["curve"] for each in (run, expected)]
    assert curves[0] == curves[1]


def test_minutes_become_steps_that_give_the_same_weights(dataset, tmp_path):
    timed = train(Workspace(tmp_path), dataset, tiny_settings(train__minutes=0.02, train__passes=1000))
    steps = json.loads((timed.path / "plan.json").read_text())["steps"]
    counted = train(Workspace(tmp_path), dataset, tiny_settings(train__steps=steps))
    assert 0 < steps < 20_000
    assert timed.id != counted.id
    assert (timed.model_path / "model.safetensors").read_bytes() == (
        counted.model_path / "model.safetensors"
    ).read_bytes()


@pytest.fixture
def uneven(dataset, tmp_path):
    """The same rows in shards of very different sizes, in a folder whose name is also a glob."""
    table, folder, shards = pa.Table.from_batches([split_rows(dataset)]), tmp_path / "data [1]", {}
    (folder / "train").mkdir(parents=True)
    for number, (start, stop) in enumerate(itertools.pairwise([0, 3, 250, 251, 320])):
        pq.write_table(table[start:stop], folder / "train" / f"{number}.parquet")
        shards[f"{number}.parquet"] = stop - start
    return Dataset(folder, {"splits": {"train": {"rows": 320, "shards": shards}}})


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_each_pass_has_every_row_once(uneven, ranks, monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW_ROWS", 70)
    passes = [[], []]
    for rank in range(ranks):
        batches = TrainingStream(uneven, BatchSize(0, 300), 1, NO_CONTEXT, rank, ranks)(Position())
        for position, rows in itertools.takewhile(lambda item: item[0].epoch < 2, batches):
            passes[position.epoch] += rows["reference"].to_pylist()
    assert Counter(passes[0]) == Counter(passes[1]) == Counter(split_rows(uneven)["reference"].to_pylist())
    assert passes[0] != passes[1]


def test_the_stream_resumes_exactly(uneven, monkeypatch):
    monkeypatch.setattr(streaming, "WINDOW_ROWS", 120)
    stream = TrainingStream(uneven, BatchSize(50, 0), 1, NO_CONTEXT)
    batches = list(itertools.islice(stream(Position()), 20))
    for index in range(0, 14, 2):
        assert list(itertools.islice(stream(batches[index][0]), 6)) == batches[index + 1 : index + 7]


def test_a_truncated_shard_is_named(uneven):
    os.truncate(uneven.path / "train" / "1.parquet", 100)
    with pytest.raises(SheError, match="1.parquet is missing or damaged"):
        split_rows(uneven)


def torchrun(*arguments, cwd):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", *map(str, arguments)]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_have_the_gradient_of_one_even_if_either_runs_out_of_memory(dataset, tmp_path):
    torchrun(Path(__file__).with_name("two_ranks.py"), dataset.path, cwd=tmp_path)
    expected = gradients(new_stepper(dataset, model__dropout=0), split_rows(dataset)[:20])
    for rank in range(2):
        results = safetensors.torch.load_file(tmp_path / f"rank{rank}")
        torch.testing.assert_close(results, dict.fromkeys(["none", "first", "second", "both"], expected))


def test_torchrun_trains_one_run_though_the_ranks_have_unequal_batches(dataset, tmp_path):
    options = [*TINY_ARGUMENTS, "--set=train.batch_rows=0", "--set=train.batch_nodes=330", "--minutes=0.05", "--json"]
    options += ["--set=model.identifiers=0", "--set=model.similar_words=1", "--set=model.similar=1"]
    record = json.loads(torchrun("--no-python", SHE, "train", dataset.path, *options, cwd=tmp_path))
    assert record["hardware"].startswith("2 processes")
    assert record["examples_seen"] > 21 * record["steps"] > 0  # One process's batch holds 20 at most.
    assert len(Workspace(tmp_path / "she-workspace").runs()) == 1


def test_a_warm_model_keeps_its_parents_weights_word_by_word():
    settings = tiny_settings(model__tie_embeddings=False).model
    parent = WordModel.new(settings, Vocabulary.of(["a", "b"], ["x", "y"]), seed=1)
    child = WordModel.new(settings, parent.vocabulary.extended(Vocabulary.of(["c", "y", "a"], ["z"])), seed=2)
    child.inherit(parent)
    assert (child.vocabulary.words[4:], child.vocabulary.generable) == (["a", "b", "c", "y", "x", "z"], 8)
    old, new = (model.network.state_dict() for model in (parent, child))
    assert torch.equal(new["embedding.words"][child.vocabulary.ids("z")[0]], old["embedding.words"][1])
    assert torch.equal(new.pop("embedding.words")[child.vocabulary.ids("abxy")], old["embedding.words"][4:])
    assert all(torch.equal(tensor[: len(old[name])], old[name]) for name, tensor in new.items())


def test_a_damaged_model_folder_gets_one_line(tmp_path):
    model = WordModel.new(tiny_settings().model, Vocabulary.of(["a"], ["x"]), seed=1)
    model.save(tmp_path)
    assert load_model(tmp_path).vocabulary == model.vocabulary
    config = (tmp_path / "config.json").read_text()
    (tmp_path / "config.json").write_text(config.replace('"width": 32', '"width": 16'))
    with pytest.raises(SheError, match="don't match"):
        load_model(tmp_path)
    os.truncate(tmp_path / "model.safetensors", 5000)
    with pytest.raises(SheError, match="missing, truncated or damaged"):
        load_model(tmp_path)
    (tmp_path / "config.json").write_text(config.replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(SheError, match="has format 2"):
        load_model(tmp_path)
