"""Remembers what the latest job made, so that a job with the same inputs need not decide it all again."""

import json
from dataclasses import asdict

from pipelines.dataset.job import Job
from pipelines.dataset.output.destination import StoredDataset, manifest_at
from pipelines.dataset.splitting.ledger import Ledger
from pipelines.store import StoredPath
from schemas.io.files import digest


class Latest:
    """`place` is the dataset's folder, or the folder of the series' datasets."""

    def __init__(self, job: Job, corpus_digest: str, ledger: Ledger, place: StoredPath) -> None:
        self._file = job.stage / "latest.json"
        self._ledger = ledger
        self._place = place
        self._inputs = [corpus_digest, asdict(job.settings), job.code, ledger.series.name, str(place)]

    def _key(self, folder: StoredPath) -> str:
        versions = {name: stamp.version for name, stamp in folder.files().items()}
        return digest(self._inputs, self._ledger.digest(), versions)

    def note(self, folder: StoredPath) -> None:
        """Call it when the ledger and the dataset are written."""
        name = "" if folder == self._place else folder.name
        self._file.write(json.dumps([name, self._key(folder)]).encode(), durable=False)

    def dataset(self) -> StoredDataset | None:
        """The one that this job would make again, if its files are still as they were written."""
        try:
            name, key = json.loads(self._file.read())
        except (FileNotFoundError, ValueError):
            return None
        folder = self._place / name if name else self._place
        manifest = manifest_at(folder) if key == self._key(folder) else None
        return StoredDataset(str(folder), manifest) if manifest else None
