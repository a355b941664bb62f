"""Batched beam search. A finished hypothesis keeps its place in the beam until better ones push it out.

Shapes: B functions, K hypotheses for each.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from schemas.settings import SearchSettings
from she_model.data.batches import Batch
from she_model.data.vocabulary import END, PAD, START, UNKNOWN
from she_model.network.interface import Decoding, Summariser

# Dropping finished functions copies the decoder's state, so it waits until this share of them has finished.
_DROP_SHARE = 0.25
_CHUNK = 64


class Beams(NamedTuple):
    """The hypotheses of a search."""

    outputs: Tensor  # (B, K, words) output ids, filled up with END
    copied: Tensor  # (B, K, words) whether copying gave the word more probability than generating did
    log_probabilities: Tensor  # (B, K), which is -inf for an empty place

    def of(self, functions: Tensor) -> "Beams":
        """The hypotheses of these functions alone."""
        return Beams(self.outputs[functions], self.copied[functions], self.log_probabilities[functions])


def _top(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` over the last dimension. Only the `count` best chunks can hold a winner, and maxima are much cheaper."""
    outputs = probabilities.shape[-1]
    chunks = outputs // _CHUNK
    if chunks <= count:
        padded = functional.pad(probabilities, (0, max(0, count - outputs)))
        values, ids = padded.topk(count)
        return values, ids.clamp(max=outputs - 1)

    chunk_maxima = probabilities[..., : chunks * _CHUNK].unflatten(-1, (chunks, _CHUNK)).amax(-1)
    best_chunks = chunk_maxima.topk(count).indices
    offsets = torch.arange(_CHUNK, device=probabilities.device)
    ids_in_best_chunks = (best_chunks[..., None] * _CHUNK + offsets).flatten(-2)
    ids_past_last_chunk = (chunks * _CHUNK + offsets[: outputs % _CHUNK]).expand(*probabilities.shape[:-1], -1)
    ids = torch.cat([ids_in_best_chunks, ids_past_last_chunk], dim=-1)
    values, chosen = probabilities.gather(-1, ids).topk(count)
    return values, ids.gather(-1, chosen)


def _forbid_repeats(probabilities: Tensor, history: Tensor, ngram_size: int) -> None:
    """Zeroes each word that would complete an n-gram that its hypothesis has already."""
    length = history.shape[-1]
    if length < ngram_size:
        return
    ngrams = history.unfold(-1, ngram_size, 1)  # (B, K, n-grams, ngram_size)
    latest_words = history[:, :, None, length - ngram_size + 1 :]
    would_repeat = (ngrams[..., :-1] == latest_words).all(-1)
    forbidden = torch.where(would_repeat, ngrams[..., -1], PAD)
    probabilities.scatter_(-1, forbidden, 0.0)


def _forbid_words(probabilities: Tensor, history: Tensor, settings: SearchSettings) -> None:
    """Zeroes the probability of each word that may not follow the (B, K, words) output ids of `history`."""
    for special_word in (PAD, UNKNOWN, START):
        probabilities[..., special_word] = 0
    if history.shape[-1] < settings.min_words:
        probabilities[..., END] = 0
    if settings.no_repeat:
        _forbid_repeats(probabilities, history, settings.no_repeat)


def _appended(history: Tensor, parents: Tensor, newest: Tensor) -> Tensor:
    """The (B, K, words) history of each hypothesis' parent, followed by its newest entry."""
    inherited = history.take_along_dim(parents[..., None], dim=1)
    return torch.cat([inherited, newest[..., None]], dim=2)


def _extended(beams: Beams, last_words: Tensor, decoding: Decoding, settings: SearchSettings) -> Beams:
    """The best hypotheses that are one word longer. `decoding` moves on with them."""
    probabilities = decoding.step(last_words)
    _forbid_words(probabilities, beams.outputs, settings)
    word_probabilities, words = _top(probabilities, settings.beam)  # (B, K, beam)

    # An ended hypothesis has one continuation, which costs nothing.
    has_ended = (last_words == END)[..., None]
    is_first = torch.arange(settings.beam, device=words.device) == 0
    word_probabilities = torch.where(has_ended, is_first, word_probabilities.float())
    words = words.masked_fill((word_probabilities == 0) | has_ended, END)

    totals = beams.log_probabilities[..., None] + word_probabilities.log()
    log_probabilities, chosen = totals.flatten(1).topk(settings.beam)
    parents = chosen // settings.beam
    chosen_words = words.flatten(1).gather(1, chosen)
    chosen_probabilities = word_probabilities.flatten(1).gather(1, chosen)
    is_copied = 2 * decoding.copy_probability(parents, chosen_words) > chosen_probabilities
    decoding.reorder(parents)
    return Beams(
        outputs=_appended(beams.outputs, parents, chosen_words),
        copied=_appended(beams.copied, parents, is_copied),
        log_probabilities=log_probabilities,
    )


def _blank_beams(functions: int, hypotheses: int, words: int, device: torch.device) -> Beams:
    return Beams(
        outputs=torch.full((functions, hypotheses, words), END, device=device),
        copied=torch.zeros(functions, hypotheses, words, dtype=torch.bool, device=device),
        log_probabilities=torch.zeros(functions, hypotheses, device=device),
    )


def beam_search(model: Summariser, batch: Batch, settings: SearchSettings) -> Beams:
    """The hypotheses that the search ends with for each function of the batch, on the CPU."""
    decoding = model.start_decoding(batch)
    device = batch.nodes.device
    size = len(batch.nodes)
    results = _blank_beams(size, settings.beam, settings.max_words, device)

    # The functions that are still searched, by their places in the batch. Each starts with one empty hypothesis.
    functions = torch.arange(size, device=device)
    beams = _blank_beams(size, hypotheses=1, words=0, device=device)
    last_words = torch.full((size, 1), START, device=device)
    for length in range(1, settings.max_words + 1):
        beams = _extended(beams, last_words, decoding, settings)
        is_done = (beams.outputs[..., -1] == END).all(1) | (length == settings.max_words)
        if int(is_done.sum()) >= _DROP_SHARE * len(is_done):
            places = functions[is_done]
            finished = beams.of(is_done)
            results.outputs[places, :, :length] = finished.outputs
            results.copied[places, :, :length] = finished.copied
            results.log_probabilities[places] = finished.log_probabilities

            active = (~is_done).nonzero()[:, 0]
            if len(active) == 0:
                break
            decoding.keep(active)
            functions = functions[active]
            beams = beams.of(active)
        last_words = beams.outputs[..., -1].contiguous()
    return Beams(
        outputs=results.outputs[..., :length].cpu(),
        copied=results.copied[..., :length].cpu(),
        log_probabilities=results.log_probabilities.cpu(),
    )
