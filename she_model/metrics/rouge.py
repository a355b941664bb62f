"""ROUGE-L, as an F-score that weighs recall BETA times as much as precision."""

from rouge_score import rouge_scorer

from she_model.metrics.metric import Metric, each_sentence

BETA = 1.2


class _Whitespace:
    tokenize = staticmethod(str.split)


_SCORER = rouge_scorer.RougeScorer(["rougeL"], tokenizer=_Whitespace())


def _f_score(prediction: str, reference: str) -> float:
    precision, recall, _ = _SCORER.score(reference, prediction)["rougeL"]
    if not precision:
        return 0.0
    return float((1 + BETA**2) * precision * recall / (recall + BETA**2 * precision))


ROUGE_L = Metric("ROUGE-L", f"sentence mean | tokens: whitespace | beta: {BETA}", each_sentence(_f_score))
