"""One step of training. On a GPU nothing here waits for the device: results stay there until they are read."""

from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor

from schemas.settings import Settings, TrainSettings
from she_model.data.batching import BatchSize
from she_model.hardware import Hardware, in_pieces
from she_model.model import Model, Tensors
from she_model.training import processes
from she_model.training.muon import Muon
from she_model.training.replicas import Replica

# A larger batch goes through the CPU in pieces, which have less padding and need far less memory.
_CPU_PIECE_NODES = 4608


class Prepared(NamedTuple):
    """A batch's rows, and the same as tensors. The gradients of the pieces are accumulated."""

    rows: pa.RecordBatch
    pieces: list[Tensors]

    @property
    def words(self) -> int:
        return sum(piece.words for piece in self.pieces)


class Tally(NamedTuple):
    """One process's running totals, as scalars on its device. Checkpoints store them in this order."""

    # Of the good steps since the last point of the curve.
    loss: Tensor
    words: Tensor
    # A step is bad if its gradient is not finite.
    bad_steps_in_a_row: Tensor

    @classmethod
    def of(cls, values: list[float], device: torch.device) -> "Tally":
        return cls(*[torch.tensor(value, device=device) for value in values])


def _optimizers(model: Model, train: TrainSettings, dtype: torch.dtype) -> dict[str, torch.optim.Optimizer]:
    """Adam, and Muon for the layers' matrices if it is wanted. The names are keys in checkpoints."""
    muon_matrices = model.muon_matrices() if train.muon else []
    taken = {id(matrix) for matrix in muon_matrices}
    others = [parameter for parameter in model.trainable_parameters() if id(parameter) not in taken]
    if train.weight_decay:  # Gains and biases are spared.
        groups = [
            {"params": [parameter for parameter in others if parameter.ndim == 1], "weight_decay": 0},
            {"params": [parameter for parameter in others if parameter.ndim > 1], "weight_decay": train.weight_decay},
        ]
    else:
        groups = [{"params": others, "weight_decay": 0}]

    optimizer_type = torch.optim.SGD if train.sgd else torch.optim.AdamW
    optimizers: dict[str, torch.optim.Optimizer] = {"adam": optimizer_type(groups, train.learning_rate, fused=True)}
    if muon_matrices:
        optimizers["muon"] = Muon(muon_matrices, train.weight_decay, dtype)
    return optimizers


class Stepper:
    """A model with its optimisers."""

    def __init__(self, model: Model, settings: Settings, hardware: Hardware) -> None:
        settings.require_trainable()
        self.model = model
        self.network = model.network.to(hardware.device).train()
        self.settings = settings
        self.hardware = hardware
        self.optimizers = _optimizers(model, settings.train, hardware.dtype)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        self.tally = Tally.of([0.0, 0.0, 0.0], hardware.device)
        self._replica = Replica(model.trainable_parameters()) if processes.count() > 1 else None

    def _collate(self, rows: pa.RecordBatch) -> Tensors:
        batch = self.model.collate(rows, self.settings.train.max_words)
        if not self.hardware.is_gpu:
            return batch
        with torch.cuda.device(self.hardware.device):  # The feeding thread would otherwise use the first GPU.
            return batch.pinned()

    def prepare(self, rows: pa.RecordBatch) -> Prepared:
        """Collates the rows. It may run on another thread, ahead of the steps."""
        pieces = [rows]
        if not self.hardware.is_gpu:
            groups = BatchSize(0, _CPU_PIECE_NODES).groups(self.model.inputs.lengths(rows))
            if len(groups) > 1:
                pieces = [rows.take(group) for group in groups]
        return Prepared(rows, [self._collate(piece) for piece in pieces])

    def backward(self, prepared: Prepared, words: int) -> Tensor:
        """Leaves the gradient of the mean loss over the `words` of all processes. Returns this one's summed loss."""

        def accumulate(parts: list[pa.RecordBatch]) -> Tensor:
            is_first_try = len(parts) == 1
            pieces = prepared.pieces if is_first_try else [self._collate(part) for part in parts]
            self.network.zero_grad()
            total_loss = torch.zeros((), device=self.hardware.device)
            for piece in pieces:
                with self.hardware.autocast():
                    loss = self.model.loss(piece.to(self.hardware.device))
                self.scaler.scale(loss * (1 / words)).backward()
                total_loss += loss.detach()
            return total_loss

        total_loss = in_pieces(prepared.rows, accumulate)
        if self._replica:
            self._replica.sum_gradients()
        return total_loss

    def step(self, prepared: Prepared, words: int, learning_rate: float) -> None:
        """Updates the weights with the clipped gradient, unless that is not finite."""
        loss = self.backward(prepared, words)
        for optimizer in self.optimizers.values():
            self.scaler.unscale_(optimizer)
        gradients = [parameter.grad for parameter in self.network.parameters() if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        is_bad = ~norm.isfinite()

        # Each optimiser divides by `grad_scale` as it reads, which clips for free, and skips the step on `found_inf`.
        grad_scale = (norm / self.settings.train.clip).clamp(min=1)
        found_inf = is_bad.float()
        for optimizer in self.optimizers.values():
            vars(optimizer).update(grad_scale=grad_scale, found_inf=found_inf)
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
        self.scaler.update()

        is_counted = loss.isfinite() & ~is_bad
        self.tally = Tally(
            loss=self.tally.loss + torch.where(is_counted, loss.float(), 0),
            words=self.tally.words + torch.where(is_counted, prepared.words, 0),
            bad_steps_in_a_row=torch.where(is_bad, self.tally.bad_steps_in_a_row + 1, 0),
        )

    def take_loss(self) -> float | None:
        """The mean loss per word of all processes since the last call. None, if no step since then was good."""
        totals = torch.stack([self.tally.loss, self.tally.words])
        loss, words = processes.all_reduce(totals).tolist()
        self.tally.loss.zero_()
        self.tally.words.zero_()
        return loss / words if words else None
