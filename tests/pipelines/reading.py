"""Reads sources as a job does, up to the point where parsing would begin."""

import json
from pathlib import Path

from pipelines.dataset.work_items import Corpus, add_units
from pipelines.record import Record
from pipelines.sources.contents import contents_of
from schemas.settings import DataSettings


def corpus_of(folder, *sources, excluded=False, **settings):
    corpus = Corpus()
    (folder / "inbox").mkdir(exist_ok=True)
    contents = contents_of([str(source) for source in sources], folder / "downloads", DataSettings(**settings))
    add_units(corpus, contents, folder / "inbox", set(), excluded)
    return corpus


def records_of(folder, *sources, **settings):
    units = corpus_of(folder, *sources, **settings).units
    tables = [json.loads(Path(unit.location).read_bytes()) for unit in units if unit.first_row]
    return [Record._make(row) for table in tables for row in table]


def files_of(folder, *sources, **settings):
    return sorted((unit.repo, unit.path) for unit in corpus_of(folder, *sources, **settings).units)


def pair(number, **more):
    code = f"def f{number}(x):\n    return x, {number}"
    return {"code": code, "docstring": f"Pairs x with {number}.", "language": "python"} | more


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
