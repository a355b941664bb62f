"""Batched beam search. A finished hypothesis keeps its place in the beam until better ones push it out."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from schemas.settings import SearchSettings
from she_model.batches import Batch
from she_model.network.interface import Summariser
from she_model.vocabulary import END, PAD, START

# Dropping finished functions copies the state, so it waits until it is worth it.
_DROP_SHARE = 0.25
_CHUNK = 64


def _top(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` over the last dimension. Only the `count` best chunks can hold a winner, and maxima are much cheaper."""
    outputs = probabilities.shape[-1]
    chunks = outputs // _CHUNK
    if chunks <= count:
        values, ids = functional.pad(probabilities, (0, max(0, count - outputs))).topk(count)
        return values, ids.clamp(max=outputs - 1)
    best_chunks = probabilities[..., : chunks * _CHUNK].unflatten(-1, (chunks, _CHUNK)).amax(-1).topk(count).indices
    within = torch.arange(_CHUNK, device=probabilities.device)
    rest = (chunks * _CHUNK + within[: outputs % _CHUNK]).expand(*probabilities.shape[:-1], -1)
    candidates = torch.cat([(best_chunks[..., None] * _CHUNK + within).flatten(-2), rest], dim=-1)
    values, chosen = probabilities.gather(-1, candidates).topk(count)
    return values, candidates.gather(-1, chosen)


def _forbid_repeats(probabilities: Tensor, history: Tensor, phrase: int) -> None:
    if history.shape[-1] >= phrase:
        earlier = history.unfold(-1, phrase, 1)  # (B, K, phrases, phrase)
        continues = (earlier[..., :-1] == history[:, :, None, history.shape[-1] - phrase + 1 :]).all(-1)
        probabilities.scatter_(-1, torch.where(continues, earlier[..., -1], PAD), 0.0)


class Beams(NamedTuple):
    """The K hypotheses that a search ends with, for each of B functions."""

    outputs: Tensor  # (B, K, words) output ids, filled up with END
    copied: Tensor  # (B, K, words) whether copying gave the word more probability than generating did
    log_probabilities: Tensor  # (B, K), which is -inf for an empty place


def beam_search(model: Summariser, batch: Batch, settings: SearchSettings) -> Beams:
    decoding, device, size = model.start_decoding(batch), batch.nodes.device, len(batch.nodes)
    beam = settings.beam
    found = torch.full((size, beam, settings.max_words, 2), END, device=device)
    found_scores, functions = torch.zeros(size, beam, device=device), torch.arange(size, device=device)
    only_first = torch.arange(beam, device=device) == 0
    history = found.new_zeros(size, 1, 0, 2)  # (B, K, words, the output id and whether it was copied)
    scores, ended = torch.zeros(size, 1, device=device), found.new_zeros(size, 1, dtype=torch.bool)
    outputs = found.new_full((size, 1), START)
    for length in range(1, settings.max_words + 1):
        probabilities = decoding.step(outputs)
        probabilities[..., : END + (length <= settings.min_words)] = 0
        if settings.no_repeat:
            _forbid_repeats(probabilities, history[..., 0], settings.no_repeat)
        values, outputs = _top(probabilities, beam)
        # An ended hypothesis has one continuation, which costs nothing.
        values = torch.where(ended[..., None], only_first, values.float())
        outputs = outputs.masked_fill((values == 0) | ended[..., None], END)
        scores, chosen = (scores[..., None] + values.log()).flatten(1).topk(beam)
        parents, outputs = chosen // beam, outputs.flatten(1).gather(1, chosen)
        copied = 2 * decoding.copy_probability(parents, outputs) > values.flatten(1).gather(1, chosen)
        newest = torch.stack([outputs, copied], dim=-1)[:, :, None]
        history = torch.cat([history.take_along_dim(parents[..., None, None], dim=1), newest], dim=2)
        ended = outputs == END
        decoding.reorder(parents)

        done = ended.all(1) | (length == settings.max_words)
        if int(done.sum()) >= _DROP_SHARE * len(done):
            found[functions[done], :, :length], found_scores[functions[done]] = history[done], scores[done]
            active = (~done).nonzero()[:, 0]
            if not len(active):
                break
            decoding.keep(active)
            functions, history, scores, ended, outputs = (
                tensor[active] for tensor in (functions, history, scores, ended, outputs)
            )
    found = found[:, :, :length].cpu()
    return Beams(found[..., 0], found[..., 1] == 1, found_scores.cpu())
