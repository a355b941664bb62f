"""Run by torchrun: the ranks take 3 and 17 rows, the second in several pieces, and save their gradients.

They do so once undisturbed, and again while one of them or both run out of memory in the backward pass.
"""

import sys
from pathlib import Path

import safetensors.torch
import torch

from schemas.dataset import Dataset
from she_model.training import processes, stepper
from tests.she_model.test_training import new_stepper, split_rows

dataset = Dataset.open(Path(sys.argv[1]))
processes.join_group(torch.device("cpu"))
stepper._CPU_PIECE_NODES = 150
own = new_stepper(dataset, model__dropout=0)
prepared = own.prepare(split_rows(dataset)[3:20] if processes.rank() else split_rows(dataset)[:3])
words = torch.tensor(prepared.words)
torch.distributed.all_reduce(words)
passes_until_failure = 0


def allocate(_):
    global passes_until_failure
    passes_until_failure -= 1
    if passes_until_failure == 0:
        torch.empty(2**58)


# The embedding's gradient is the last, so the failure comes when the others are there already.
own.network.embedding.words.register_hook(allocate)
results = {}
for case, failing_ranks in {"none": [], "first": [0], "second": [1], "both": [0, 1]}.items():
    passes_until_failure = len(prepared.pieces) if processes.rank() in failing_ranks else 0
    own.backward(prepared, words.item())
    assert passes_until_failure < 0
    results[case] = torch.cat([parameter.grad.flatten() for parameter in own.network.parameters()])
safetensors.torch.save_file(results, f"rank{processes.rank()}")
