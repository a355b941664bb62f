"""Two families that share nothing with SHE's graph, vocabulary or search."""

import json
import zlib
from dataclasses import dataclass

import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from she_model.data.streaming import read_split
from she_model.model import Candidate, Inputs, Model, Tensors


class CodeInputs(Inputs):
    target = "summary"
    columns = ("code", "class_name")

    def __call__(self, rows):
        return rows

    def lengths(self, rows):
        return pc.utf8_length(rows["code"]).to_numpy()


class Constant(Model):
    """It has nothing to train."""

    @classmethod
    def for_training(cls, settings, dataset, hardware, parent):
        return cls(settings.model, nn.Module(), CodeInputs())

    @classmethod
    def from_files(cls, settings, folder, config):
        return cls(settings, nn.Module(), CodeInputs())

    def start_search(self, hardware):
        def search(rows, settings):
            return [[Candidate.of_sentence("Calls os.path.join(A, b).", -1.0)] for _ in range(len(rows))]

        return search


@dataclass(frozen=True)
class Choices(Tensors):
    verbs: Tensor
    targets: Tensor


class FirstWord(Model):
    """Learns a summary's first word from the function's verb, with a frozen embedding and a trainable layer."""

    files = ("words.json",)

    def __init__(self, settings, words):
        embedding = nn.Embedding.from_pretrained(torch.eye(settings.width), freeze=True)
        super().__init__(settings, nn.Sequential(embedding, nn.Linear(settings.width, len(words))), CodeInputs())
        self.words = words

    @classmethod
    def for_training(cls, settings, dataset, hardware, parent):
        batches = read_split(dataset, "train", ["summary"])
        words = {summary.split()[0] for rows in batches for summary in rows["summary"].to_pylist()}
        return cls(settings.model, sorted(words))

    @classmethod
    def from_files(cls, settings, folder, config):
        return cls(settings, json.loads((folder / "words.json").read_text()))

    def save_files(self, folder):
        (folder / "words.json").write_text(json.dumps(self.words))
        return {}

    def _verbs(self, rows):
        starts = [code.partition("_")[0] for code in rows["code"].to_pylist()]
        return torch.tensor([zlib.crc32(start.encode()) % self.settings.width for start in starts])

    def collate(self, rows, max_words):
        targets = [self.words.index(summary.split()[0]) for summary in rows["summary"].to_pylist()]
        return Choices(self._verbs(rows), torch.tensor(targets), words=len(rows), positions=len(rows))

    def loss(self, batch):
        return nn.functional.cross_entropy(self.network(batch.verbs), batch.targets, reduction="sum")

    def start_search(self, hardware):
        def search(rows, settings):
            logits = self.network(self._verbs(rows).to(hardware.device))
            best = logits.log_softmax(-1).max(-1)
            return [
                [Candidate.of_sentence(f"{self.words[index]} IT!", score, confidence_features=[score**2])]
                for score, index in zip(best.values.tolist(), best.indices.tolist(), strict=True)
            ]

        return search
