"""Run by torchrun: the ranks take 3 and 17 rows, the second in several pieces, and save their gradients."""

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
own.backward(prepared, sum(processes.gathered(prepared.words)))
gradients = torch.cat([parameter.grad.flatten() for parameter in own.model.parameters()])
safetensors.torch.save_file({"gradients": gradients}, f"rank{processes.rank()}")
