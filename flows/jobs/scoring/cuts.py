"""Counts the rows that are longer than what a model reads of them."""

from schemas.dataset import SPLITS, Dataset
from schemas.runs import Cut
from she_model.data.streaming import read_split
from she_model.model import Limit


def cut_rows(dataset: Dataset, limit: Limit) -> Cut:
    rows = dict.fromkeys(SPLITS, 0)
    for split in SPLITS:
        for batch in read_split(dataset, split, limit.columns):
            rows[split] += int(limit.is_exceeded(batch).sum())
    return {"limit": limit.size, "unit": limit.unit, "rows": rows}
