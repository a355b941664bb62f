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


class Hypothesis(NamedTuple):
    outputs: list[int]
    # Whether copying gave each word more probability than generating did.
    copied: list[bool]
    log_probability: float


def beam_search(model: Summariser, batch: Batch, generable: int, settings: SearchSettings) -> list[Hypothesis]:
    """The best hypothesis for each function."""
    decoding, nodes, beam = model.start_decoding(batch), batch.nodes, settings.beam
    size = len(nodes)
    best, best_scores = nodes.new_full((size, settings.max_words, 2), END), torch.zeros(size, device=nodes.device)
    functions = torch.arange(size, device=nodes.device)
    only_first = torch.arange(beam, device=nodes.device) == 0
    history = nodes.new_zeros(size, 1, 0, 2)  # (B, K, words, the output id and whether it was copied)
    scores, ended = torch.zeros(size, 1, device=nodes.device), nodes.new_zeros(size, 1, dtype=torch.bool)
    words = nodes.new_full((size, 1), START)
    for length in range(1, settings.max_words + 1):
        probabilities = decoding.step(words)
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
        words = torch.where(outputs < generable, outputs, nodes.gather(1, (outputs - generable).clamp(min=0)))

        done = ended.all(1) | (length == settings.max_words)
        if int(done.sum()) >= _DROP_SHARE * len(done):
            lengths = (history[..., 0] != END).sum(2) + ended
            winners = (scores / lengths**settings.length_penalty).argmax(1)[done]
            best[functions[done], :length], best_scores[functions[done]] = history[done, winners], scores[done, winners]
            active = (~done).nonzero()[:, 0]
            if not len(active):
                break
            decoding.keep(active)
            functions, nodes, history, scores, ended, words = (
                tensor[active] for tensor in (functions, nodes, history, scores, ended, words)
            )
    return [
        Hypothesis([i for i, _ in row if i != END], [bool(copied) for i, copied in row if i != END], score)
        for row, score in zip(best.tolist(), best_scores.tolist(), strict=True)
    ]
