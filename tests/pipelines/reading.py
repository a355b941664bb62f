"""Reads sources as a job does, up to the point where parsing would begin."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from pipelines.dataset import batches
from pipelines.dataset.database import open_database
from pipelines.dataset.job import Job, installed_code
from pipelines.dataset.reading.corpus import read_corpus
from pipelines.dataset.reading.listings import announce_staged
from pipelines.dataset.stage import Stage
from pipelines.record import Record
from pipelines.store import StoredPath
from schemas.settings import DataSettings


class Reader:
    """A runner without Beam, which keeps the units that it should parse."""

    workers = 1

    def __init__(self):
        self.units = []

    def on_this_machine(self):
        return self

    def run(self, step, items, job):
        if step is batches.PARSING:
            self.units = [unit for batch in items for unit in batches.read_units(batch, job)]
            return []
        for function in step.functions.values():
            items = [function(item, job) for item in items]
        return json.loads(json.dumps(items))


def corpus_of(folder, *sources, excluded=False, **settings):
    names = tuple(map(str, sources))
    settings = DataSettings(**settings, exclude_corpus=names if excluded else ())
    reader = Reader()
    with tempfile.TemporaryDirectory(dir=folder) as scratch, open_database(Path(scratch, "keys"), 1) as database:
        job = Job(StoredPath(f"{scratch}/stage"), StoredPath(f"{scratch}/job"), settings, installed_code())
        stage = Stage(job.stage, None)
        announce_staged(job, stage.units())
        read_corpus(() if excluded else names, job, reader, database)
        batches.parse_new_units(database, stage, job, reader)
        skipped = database.sql("from skipped").to_arrow_table().to_pylist()
    return SimpleNamespace(units=reader.units, skipped=[SimpleNamespace(**found) for found in skipped])


def records_of(folder, *sources, **settings):
    units = corpus_of(folder, *sources, **settings).units
    return [Record._make(row) for unit in units if unit.rows for row in json.loads(unit.content)]


def files_of(folder, *sources, **settings):
    return sorted((unit.repo, unit.path) for unit in corpus_of(folder, *sources, **settings).units)


def pair(number, **more):
    code = f"def f{number}(x):\n    return x, {number}"
    return {"code": code, "docstring": f"Pairs x with {number}.", "language": "python"} | more


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
