"""Training and search at the paper's size, against the yardsticks, on the yardsticks' own 640 functions.

    python benchmarks/model.py [--precision bfloat16|float32] [--device cpu|cuda] [--model NAME]

With a GPU, it also checks the loss and the gradients on CUDA against the CPU, and also times batches that fit the card.
It needs only torch, numpy, pyarrow and safetensors when `--shards` names a dataset that was preprocessed elsewhere.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from tasks import write_tl_codesum
from torch.utils.flop_counter import FlopCounterMode

from schemas.arithmetic import ceil_div
from schemas.dataset import Dataset
from schemas.presets import preset
from schemas.runs import Plan
from schemas.settings import HardwareSettings, Settings
from she_model.data.added_nodes import InputBuilder
from she_model.data.batching import BatchSize, Position, Stream
from she_model.data.vocabulary import Vocabulary, build_vocabulary
from she_model.families.word_model import WordModel
from she_model.hardware import Hardware, choose_hardware
from she_model.inference.prediction import Predictor
from she_model.training.loop import Trainer
from she_model.training.stepper import Stepper

# The yardsticks' functions, vocabulary and length of a summary.
SAMPLE = 640
VOCABULARY = 16_000
WORDS = 18
# The rows of a window of the stream, and of the paper's corpora.
WINDOW = 8192
FULL_CORPUS = 70_000


def yardstick(job: str, precisions: list[str]) -> dict[str, float]:
    rates = {}
    for precision in precisions:
        command = [sys.executable, str(Path(__file__).with_name("yardstick.py")), job]
        if precision == "bfloat16":
            command.append("--bf16")
        output = subprocess.run(command, capture_output=True, check=True)
        rates[precision] = json.loads(output.stdout)["per_second"]
    return rates


def sample_dataset(folder: Path) -> Dataset:
    from flows.jobs.preprocess import preprocess
    from flows.jobs.request import Request

    source = write_tl_codesum(folder / "source", {"train": ("valid", slice(SAMPLE)), "test": ("test", slice(1))})
    return preprocess(Request([str(source)], str(folder / "workspace")))


def full_size_vocabulary(rows: pa.RecordBatch, settings: Settings) -> Vocabulary:
    """As large as the yardsticks', which a small sample would not fill."""
    words = build_vocabulary([rows], settings.model).words
    return Vocabulary.of([*words, *(f"filler {n}" for n in range(VOCABULARY - len(words)))], [])


def in_memory(model: WordModel, rows: pa.RecordBatch, size: BatchSize) -> Stream:
    groups = size.groups(model.inputs.lengths(rows))
    order = np.random.default_rng(0).permutation(len(groups))
    return lambda _: ((Position(), rows.take(groups[index])) for index in itertools.cycle(order))


def train(model: WordModel, settings: Settings, hardware: Hardware, stream: Stream, steps: int) -> dict[str, float]:
    stepper = Stepper(model, settings, hardware)
    for length in (1 if hardware.device.type == "cpu" else steps, steps):  # The first run warms up.
        plan = Plan(
            format_version=1,
            steps=length,
            steps_per_pass=steps,
            validate_every=steps,
            batch_rows=0,
            batch_nodes=0,
            processes=1,
        )
        state = Trainer(stepper, plan).run(stream)
    return {
        "functions_per_second": state.examples / state.training_seconds,
        "waiting_share": state.waiting_seconds / state.training_seconds,
    }


def product_limit(model: WordModel, settings: Settings, hardware: Hardware, rows: pa.RecordBatch) -> float:
    """The functions a second if a step were only its matrix products, at the speed of one large product."""
    stepper = Stepper(model, settings, hardware)
    size = BatchSize(32, 0)
    with FlopCounterMode(display=False) as counter, hardware.autocast(), torch.no_grad():
        for group in size.groups(model.inputs.lengths(rows)):
            for piece in stepper.prepare(rows.take(group)).pieces:
                stepper.network(piece)
    operations = 3 * counter.get_total_flops()  # The backward pass has two products for each forward one.
    left, right = (torch.randn(shape, dtype=hardware.dtype) for shape in ((4096, 512), (512, 2048)))
    seconds = []
    for _ in range(20):
        started = time.perf_counter()
        left @ right
        seconds.append(time.perf_counter() - started)
    return 2 * 4096 * 512 * 2048 / float(np.median(seconds)) / (operations / len(rows))


def search(model: WordModel, settings: Settings, hardware: Hardware, rows: pa.RecordBatch) -> float:
    predictor = Predictor(model, hardware)
    pinned = replace(settings.search, min_words=WORDS, max_words=WORDS)
    predictor.summarise(rows[:8], pinned)
    started = time.perf_counter()
    summaries = predictor.summarise(rows, pinned)
    return sum(len(summary.copied) for summary in summaries) / (time.perf_counter() - started)


def cuda_error(vocabulary: Vocabulary, settings: Settings, rows: pa.RecordBatch) -> dict[str, float]:
    """The relative differences from the CPU, in float32 and without dropout."""
    settings = settings.updated({"model.dropout": 0})
    results = []
    for device in ("cpu", "cuda"):
        model = WordModel.new(settings.model, vocabulary, seed=0)
        stepper = Stepper(model, settings, choose_hardware(HardwareSettings(device, "float32")))
        batch = stepper.prepare(rows)
        loss = stepper.backward(batch, batch.words)
        results.append((loss.cpu(), torch.cat([p.grad.flatten().cpu() for p in model.network.parameters()])))
    errors = [float((cpu - cuda).norm() / cpu.norm()) for cpu, cuda in zip(*results, strict=True)]
    if max(errors) > 1e-3:
        sys.exit(f"CUDA disagrees with the CPU: relative errors {errors} in the loss and the gradients.")
    return dict(zip(("loss", "gradients"), errors, strict=True))


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("--precision", default="auto", help="ours, and the only one tried for the yardsticks")
    cli.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    cli.add_argument("--shards", type=Path, help="a TL-CodeSum dataset to use, without Beam or `datasets`")
    cli.add_argument("--no-yardsticks", action="store_true")
    cli.add_argument("--model", default="she", help="or a baseline, at its published size")
    arguments = cli.parse_args()
    settings = preset("paper", arguments.model)
    inputs = InputBuilder(settings.model)
    with tempfile.TemporaryDirectory() as folder:
        dataset = Dataset.open(arguments.shards) if arguments.shards else sample_dataset(Path(folder))
        everything = pq.read_table(list(dataset.shards("train")), columns=[*inputs.columns, "reference"])
        stored = everything.combine_chunks().to_batches()[0]
        everything = inputs(stored)
        rows = everything[:SAMPLE]
        vocabulary = full_size_vocabulary(rows, settings)
        hardware = choose_hardware(HardwareSettings(arguments.device, arguments.precision))
        model = WordModel.new(settings.model, vocabulary, seed=0)
        size = BatchSize(32, 0)
        stream = in_memory(model, rows, size)
        if not arguments.shards:
            from she_model.data.streaming import TrainingStream

            stream = TrainingStream(dataset, size, 0, inputs)
        steps = len(size.groups(model.inputs.lengths(rows)))
        result = {"hardware": str(hardware)} | train(model, settings, hardware, stream, steps)
        result["words_per_second"] = search(model, settings, hardware, stored[:SAMPLE])
        if hardware.device.type == "cpu":
            limit = product_limit(model, settings, hardware, rows)
            result["share_of_products"] = result["functions_per_second"] / limit
        else:
            # Large batches need a whole window of rows, or they would be mostly padding.
            window = pa.concat_batches([everything] * ceil_div(WINDOW, len(everything)))[:WINDOW]
            size = BatchSize(0, model.batch_nodes_that_fit(hardware))
            steps = 4 * len(size.groups(model.inputs.lengths(window)))
            fitted = train(model, settings, hardware, in_memory(model, window, size), steps)
            fitted["seconds_per_pass"] = FULL_CORPUS / fitted["functions_per_second"]
            result["fitted_batches"] = fitted | {
                "nodes": size.nodes,
                "gigabytes": torch.cuda.max_memory_allocated() / 1e9,
            }
            result["relative_error"] = cuda_error(vocabulary, settings, rows[:16])
    if not arguments.no_yardsticks:
        precisions = ["bfloat16", "float32"] if arguments.precision == "auto" else [arguments.precision]
        for job, ours in (("train", "functions_per_second"), ("decode", "words_per_second")):
            rates = yardstick(job, precisions)
            result[f"{job}_yardstick"] = rates
            result[f"{job}_ratio"] = result[ours] / max(rates.values())
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
