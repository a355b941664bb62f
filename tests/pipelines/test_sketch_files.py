"""Copies are found alike, whether their sketches are in memory or in a file."""

import random
from contextlib import closing

import numpy as np
import pyarrow as pa

from pipelines.dataset.splitting import sketch_files
from pipelines.dataset.splitting.sketch_files import SketchFile, copies_in, groups_in
from pipelines.parsing.sketches import Sketches, copy_groups, has_copy, sketch_of


def edited_sketches(seed, count):
    """Of 40 functions, each with a few or many of its tokens changed, and some with another summary."""
    draw = random.Random(seed)
    sketches = []
    for _ in range(count):
        function = draw.randrange(40)
        kept_share = draw.choice([1, 0.95, 0.8, 0.5])
        tokens = [f"a{function}_{n}" if draw.random() < kept_share else f"b{draw.getrandbits(30)}" for n in range(40)]
        sketches.append(sketch_of(" ".join(tokens), f"does {draw.choice([function, 'it', draw.random()])}"))
    return pa.array(sketches)


def first_members(groups):
    _, first, member_of = np.unique(groups, return_index=True, return_inverse=True)
    return first[member_of].tolist()


def test_a_file_of_sketches_gives_the_groups_and_the_copies_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(sketch_files, "ROWS_IN_MEMORY", 150)
    ours, theirs = edited_sketches(0, 500), edited_sketches(1, 200)
    keys = np.arange(500, dtype=np.int32) % 480
    groups = copy_groups(Sketches.of(ours), keys)
    copies = has_copy(Sketches.of(ours), Sketches.of(theirs))
    assert 50 < len(set(groups)) < 400 and 100 < copies.sum() < 400
    with closing(SketchFile([ours[:7], ours[7:]], tmp_path)) as file, closing(SketchFile([theirs], tmp_path)) as other:
        assert first_members(groups_in(file, keys)) == first_members(groups)
        assert copies_in(file, other, np.zeros(500, bool)).tolist() == copies.tolist()
