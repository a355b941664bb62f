"""The checker, with the real base model."""

import json
import logging

import numpy as np
import pytest

from flows.describing.describer import Describer
from flows.describing.parsing import parsed
from flows.jobs.storage.model_folders import model_id
from pipelines.annotating.functions import Source
from schemas.settings import HardwareSettings
from she_model.confidence import checker
from she_model.confidence.regression import fit_weights, logits, sigmoid
from she_model.hardware import detect_hardware
from she_model.model import Candidate

CART = """class Cart {
    Cart() { items = new ArrayList<>(); }
    boolean isEmpty() { return items.isEmpty(); }
    void addItem(Item item) { items.add(item); }
}"""
TRUE = ["Creates a new Cart.", "Returns true if this cart is empty.", "Adds an item to the cart."]
FALSE = ["Creates a new socket for the server.", "Returns the number of items.", "Removes the user from the cart."]


def confidences(sentences, row_numbers=(0, 1, 2)):
    ((_, rows),) = parsed([Source("Cart.java", CART.encode(), "java")])
    summaries = [Candidate.of_sentence(sentence, 0.0) for sentence in sentences]
    hardware = detect_hardware(HardwareSettings(precision="float32"))
    return checker.base_checker(hardware).confidences(rows.take(list(row_numbers)), summaries)


def test_the_weights_were_fitted_with_this_base():
    assert json.loads(checker.WEIGHTS_FILE.read_bytes())["base"] == model_id(checker.BASE_FOLDER)


def test_true_summaries_are_trusted_more_than_false_ones():
    assert (confidences(TRUE) > confidences(FALSE) + 0.2).all()
    assert confidences(FALSE).max() < 0.5


def test_a_confidence_owes_nothing_to_the_other_summaries_in_its_batch():
    together = confidences([*TRUE, "Word " * 200], [0, 1, 2, 0])
    alone = [confidences([sentence], [row])[0] for row, sentence in enumerate(TRUE)]
    assert together[:3] == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize(
    "nonsense", ["Word " * 200, "Cart " * 25, "Word " * 6, "the " * 12, "a new " * 8, "zq xv kj " * 9, "."]
)
def test_nonsense_unlike_any_labelled_summary_is_doubted(nonsense):
    assert confidences([nonsense] * 3).max() < 0.5


def test_what_the_checker_cannot_read_has_no_confidence():
    assert confidences(["", "判断购物车是否为空。", "Fügt einen Artikel hinzu."]).tolist() == [0, 0, 0]


def test_the_user_is_told_once_why_a_confidence_is_zero(monkeypatch, caplog):
    describer = Describer.load("base")
    monkeypatch.setattr(describer._checker, "_languages", ["python"])
    with caplog.at_level(logging.WARNING, "she"):
        assert [each.confidence for each in describer.describe(CART, "java")] == [0, 0, 0]
    assert caplog.text.count("has never seen java") == 1


def test_the_regression_recovers_known_chances():
    random = np.random.default_rng(1)
    features = random.normal([5, -3], [2, 0.5], (5000, 2))
    chances = sigmoid(logits(features, [1.0, 2.0, 1.0]))
    labels = (random.random(5000) < chances).astype(float)
    assert sigmoid(logits(features, fit_weights(features, labels, [2, 2]))) == pytest.approx(chances, abs=0.05)
