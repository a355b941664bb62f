"""One step of training. On a GPU nothing here waits for the device: results stay there until they are read."""

from contextlib import nullcontext
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from schemas.settings import Settings
from she_model.batches import Batch, BatchSize, make_batch
from she_model.hardware import Hardware, in_pieces
from she_model.network.interface import Summariser
from she_model.training import processes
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


class Stepper:
    def __init__(self, model: Summariser, vocabulary: Vocabulary, settings: Settings, hardware: Hardware) -> None:
        self.model = model.to(hardware.device).train()
        self.vocabulary, self.settings, self.hardware = vocabulary, settings, hardware
        self.optimizer = torch.optim.Adam(model.parameters(), settings.train.learning_rate, fused=True)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
        # Indexed by the constants above.
        self.tally = torch.zeros(3, device=hardware.device)
        self._parallel = DistributedDataParallel(model, broadcast_buffers=False) if processes.count() > 1 else None

    def _collate(self, rows: pa.RecordBatch) -> Batch:
        batch = make_batch(rows, self.vocabulary, self.settings.model.max_nodes, self.settings.train.max_words)
        if self.hardware.device.type != "cuda":
            return batch
        with torch.cuda.device(self.hardware.device):  # The feeding thread would otherwise use the first GPU.
            return batch.pinned()

    def prepare(self, rows: pa.RecordBatch) -> Prepared:
        groups = BatchSize(0, _CPU_PIECE_NODES, self.settings.model.max_nodes).groups(rows)
        whole = self.hardware.device.type != "cpu" or len(groups) == 1
        return Prepared(rows, [self._collate(piece) for piece in ([rows] if whole else map(rows.take, groups))])

    def backward(self, prepared: Prepared, words: int) -> Tensor:
        """Leaves the gradient of the mean loss over the `words` of all processes. Returns this one's summed loss."""

        def accumulate(parts: list[pa.RecordBatch]) -> Tensor:
            self.optimizer.zero_grad()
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
        self.scaler.unscale_(self.optimizer)
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.model.parameters() if p.grad is not None])
        bad = ~norm.isfinite()
        # Fused Adam divides by `grad_scale` as it reads, which clips for free, and skips the step on `found_inf`.
        vars(self.optimizer).update(grad_scale=(norm / self.settings.train.clip).clamp(min=1), found_inf=bad.float())
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.scaler.update()
        counted = loss.isfinite() & ~bad
        self.tally[LOSS] += torch.where(counted, loss, 0)
        self.tally[WORDS] += counted * prepared.words
        self.tally[BAD_STEPS_IN_A_ROW] = (self.tally[BAD_STEPS_IN_A_ROW] + 1) * bad
