"""Choosing among candidates."""

import math
import random

import numpy as np
import pytest

from schemas.settings import SearchSettings
from she_model.inference.calibration import fit_reranker
from she_model.inference.reranking import DEFAULT_WEIGHTS, candidate_sets
from she_model.metrics.pairwise_rouge import pairwise_rouge_l
from she_model.metrics.rouge import ROUGE_L
from she_model.model import Candidate


def found(text, log_probability):
    return Candidate(text.split(), [False] * len(text.split()), log_probability)


def borrowed(text, similarity):
    return Candidate(text.split(), [True] * len(text.split()), similarity=similarity)


def texts(candidate_set, weights):
    return [candidate_set.candidates[index].text for index in candidate_set.ranking(weights)]


def test_agreement_is_rouge_l():
    draw = random.Random(0)
    groups = [[draw.choices("abcde", k=draw.choice([0, 1, 5, 20, 64])) for _ in range(4)] for _ in range(12)]
    pairs = [(" ".join(a), " ".join(b)) for group in groups for a in group for b in group]
    np.testing.assert_allclose(
        pairwise_rouge_l(groups).ravel(), ROUGE_L.statistics(*zip(*pairs, strict=True))[:, 0], rtol=1e-6
    )


def test_the_consensus_is_not_always_the_likeliest():
    beam = [found("x y z", -2.0), found("a b c", -2.1), found("a b d", -2.2), found("a b c", -math.inf)]
    (candidate_set,) = candidate_sets(
        [[*beam, borrowed("a b c", 0.4), borrowed("unrelated", 0)]], SearchSettings(beam=4)
    )
    assert texts(candidate_set, None) == ["x y z", "a b c", "a b d"]
    assert texts(candidate_set, DEFAULT_WEIGHTS) == ["a b c", "a b d", "x y z"]


def test_a_borrowed_summary_keeps_to_the_fewest_words():
    (candidate_set,) = candidate_sets([[found("a b c", -3), borrowed("d", 1.0)]], SearchSettings(beam=1, min_words=2))
    assert texts(candidate_set, [0, 0, 9, 9, 9, 0]) == ["a b c"]


@pytest.mark.parametrize("truth", ["the similar one", "the model"])
def test_validation_rows_decide_whether_to_trust_similar_summaries(truth):
    candidates = [found("the model says", -3), found("the model thinks", -4), borrowed("a similar one has", 0.9)]
    judged = candidate_sets([candidates] * 60, SearchSettings(beam=2))
    reference = "a similar one has" if truth == "the similar one" else "the model says"
    assert texts(judged[0], fit_reranker(judged, [reference] * 60))[0] == reference
