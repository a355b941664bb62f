"""One step of training. On a GPU nothing here waits for the device: results stay there until they are read."""

from contextlib import nullcontext
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from schemas.settings import Settings, TrainSettings
from she_model.batches import Batch, BatchSize, make_batch
from she_model.hardware import Hardware, in_pieces
from she_model.network.interface import Summariser
from she_model.training import processes
from she_model.training.muon import Muon
from she_model.vocabulary import Vocabulary

LOSS, WORDS, BAD_STEPS_IN_A_ROW = range(3)
# A larger batch goes through the CPU in pieces, which have less padding and need far less memory.
_CPU_PIECE_NODES = 4608


class Prepared(NamedTuple):
    rows: pa.RecordBatch
    pieces: list[Batch]

    @property
    def words(self) -> int:
        return sum(piece.words for piece in self.pieces)


def _optimizers(model: Summariser, train: TrainSettings, dtype: torch.dtype) -> dict[str, torch.optim.Optimizer]:
    """Adam, and Muon for the layers' matrices if it is wanted."""
    words = {id(parameter) for name, parameter in model.named_parameters() if name in model.word_parameters}
    uses_muon = train.muon and not model.has_phases  # Muon needs a gradient for every matrix at every step.
    layers = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
    matrices = [weight for weight in layers if uses_muon and id(weight) not in words and min(weight.shape) > 8]
    others = [parameter for parameter in model.parameters() if all(parameter is not matrix for matrix in matrices)]
    groups = [{"params": others}]
    if train.weight_decay:  # Gains and biases are spared.
        groups = [{"params": [p for p in others if p.ndim == 1]}, {"params": [p for p in others if p.ndim > 1]}]
    adam = (torch.optim.SGD if train.sgd else torch.optim.AdamW)(
        groups, train.learning_rate, weight_decay=0, fused=True
    )
    adam.param_groups[-1]["weight_decay"] = train.weight_decay
    return {"adam": adam, "muon": Muon(matrices, train.weight_decay, dtype)} if matrices else {"adam": adam}


class Stepper:
    def __init__(self, model: Summariser, vocabulary: Vocabulary, settings: Settings, hardware: Hardware) -> None:
        self.model = model.to(hardware.device).train()
        self.vocabulary, self.settings, self.hardware = vocabulary, settings, hardware
        self.optimizers = _optimizers(model, settings.train, hardware.dtype)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        # Indexed by the constants above.
        self.tally = torch.zeros(3, device=hardware.device)
        self._parallel = None
        if processes.count() > 1:
            self._parallel = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=model.has_phases
            )

    def _collate(self, rows: pa.RecordBatch) -> Batch:
        batch = make_batch(rows, self.vocabulary, self.settings.model.max_nodes, self.settings.train.max_words)
        if self.hardware.device.type != "cuda":
            return batch
        with torch.cuda.device(self.hardware.device):  # The feeding thread would otherwise use the first GPU.
            return batch.pinned()

    def prepare(self, rows: pa.RecordBatch) -> Prepared:
        on_cpu = self.hardware.device.type == "cpu"
        groups = BatchSize(0, _CPU_PIECE_NODES, self.settings.model.max_nodes).groups(rows) if on_cpu else []
        return Prepared(rows, [self._collate(piece) for piece in (map(rows.take, groups) if groups[1:] else [rows])])

    def backward(self, prepared: Prepared, words: int) -> Tensor:
        """Leaves the gradient of the mean loss over the `words` of all processes. Returns this one's summed loss."""

        def accumulate(parts: list[pa.RecordBatch]) -> Tensor:
            self.model.zero_grad()
            total = torch.zeros((), device=self.hardware.device)
            pieces = prepared.pieces if len(parts) == 1 else list(map(self._collate, parts))
            for piece in pieces:
                with self._parallel.no_sync() if self._parallel and piece is not pieces[-1] else nullcontext():
                    with self.hardware.autocast():
                        loss = (self._parallel or self.model)(piece.to(self.hardware.device))
                    # DDP averages over the processes, where we want their sum.
                    self.scaler.scale(loss * (processes.count() / words)).backward()
                total += loss.detach()
            return total

        return in_pieces(prepared.rows, accumulate)

    def step(self, prepared: Prepared, words: int, learning_rate: float) -> None:
        loss = self.backward(prepared, words)
        for optimizer in self.optimizers.values():
            self.scaler.unscale_(optimizer)
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.model.parameters() if p.grad is not None])
        bad = ~norm.isfinite()
        # Each optimiser divides by `grad_scale` as it reads, which clips for free, and skips the step on `found_inf`.
        guards = {"grad_scale": (norm / self.settings.train.clip).clamp(min=1), "found_inf": bad.float()}
        for optimizer in self.optimizers.values():
            vars(optimizer).update(guards)
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
        self.scaler.update()
        counted = loss.isfinite() & ~bad
        self.tally[LOSS] += torch.where(counted, loss, 0)
        self.tally[WORDS] += counted * prepared.words
        self.tally[BAD_STEPS_IN_A_ROW] = (self.tally[BAD_STEPS_IN_A_ROW] + 1) * bad
