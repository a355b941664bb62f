"""A trained model at work on new code. This is the Python interface that docs/python.md describes."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from flows.describing.files import Selection
from flows.describing.parsing import Portion, parsed
from flows.jobs.calibrate import usage_of
from flows.jobs.graph import graph_of_columns
from flows.jobs.series import find_run
from flows.jobs.workspace import DEFAULT_WORKSPACE, Workspace
from flows.reports.graph_drawing import Graph
from pipelines.writing.reading import Source
from schemas.errors import SheError
from schemas.settings import Settings, flatten, require_free_after_training
from she_model.hardware import choose_hardware
from she_model.spelling import readable
from she_model.stored import CONFIG, Model
from she_model.usage import USAGE, Usage

log = logging.getLogger("she")

# Text is decoded already, whatever it says of itself.
_ENCODING_DECLARATION = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?)coding[:=]")


class Alternative(NamedTuple):
    summary: str
    confidence: float


@dataclass(frozen=True)
class Description:
    path: str
    name: str
    line: int
    summary: str
    # The estimated probability that the summary says what the author would.
    confidence: float
    class_name: str
    # The best first, so the first is `summary`.
    candidates: list[Alternative]


def _texts(texts: Iterable[str], language: str) -> Iterator[Source]:
    Selection([], language).check()
    return (Source("", _ENCODING_DECLARATION.sub(r"\1", text).encode(errors="replace"), language) for text in texts)


class Describer:
    def __init__(self, model: Model, usage: Usage, settings: Settings) -> None:
        self._predictor, self._search = model.predictor(choose_hardware(settings.hardware)), settings.search
        self._calibration = usage.calibration_for(settings.search)
        prose = model.vocabulary.words[: model.vocabulary.generable]
        self._spellings = {word: word for word in prose} | usage.spellings
        self._languages, self._announced = usage.languages, set(usage.languages)
        if not usage.calibration.confidence:
            log.warning("This model had too few validation rows to calibrate its confidence, which is therefore 0.")

    @classmethod
    def load(
        cls,
        model: str | Path = "champion",
        workspace: str | Path = DEFAULT_WORKSPACE,
        series: str | None = None,
        settings: dict[str, object] | None = None,
    ) -> "Describer":
        """`model` is a model's folder, a run's id, `latest` or `champion`. `settings` are for search and hardware."""
        changes = flatten(settings or {})
        require_free_after_training(changes)
        folder = Path(model)
        if isinstance(model, Path) or (folder / CONFIG).exists() or "/" in model:
            if not (folder / CONFIG).exists() and (folder / "model" / CONFIG).exists():
                folder /= "model"
            loaded = Model.load(folder)
            if not (folder / USAGE).exists():
                raise SheError(f"{folder} has no {USAGE}. Name its run instead, or use a folder from `she export`.")
            usage = Usage.load(folder)
        else:
            run = find_run(Workspace(workspace), model, series)
            usage, loaded = usage_of(run), Model.load(run.model_path)
        return cls(loaded, usage, replace(Settings(), search=usage.search).updated(changes))

    def _alternatives(self, rows: pa.RecordBatch, count: int) -> Iterator[list[Alternative]]:
        facts = zip(*(rows[name].to_pylist() for name in ("code", "class_name", "language")), strict=True)
        for ballot, (code, owner, language) in zip(self._predictor.ballots(rows, self._search), facts, strict=True):
            if language not in self._announced:
                self._announced.add(language)
                known = ", ".join(self._languages)
                log.warning("This model never saw %s, only %s. Its confidence there is 0.", language, known)
            found: dict[str, float] = {}
            for answer in self._calibration.answers(ballot, len(ballot.candidates) if count > 1 else 1):
                summary = readable(answer.text, f"{owner} {code}", self._spellings)
                found.setdefault(summary, answer.confidence * (language in self._languages and bool(summary)))
            yield [Alternative(*pair) for pair in found.items()][:count]

    def described(self, portion: Portion, candidates: int = 1) -> list[dict[int, Description]]:
        """For each source, the descriptions by their function's number in it."""
        sources, rows = portion
        descriptions: list[dict[int, Description]] = [{} for _ in sources]
        if rows:
            places = rows.select(["source", "number", "name", "line", "class_name"]).to_pydict().values()
            for (source, number, name, line, owner), found in zip(
                zip(*places, strict=True), self._alternatives(rows, candidates), strict=True
            ):
                descriptions[source][number] = Description(sources[source].path, name, line, *found[0], owner, found)
        return descriptions

    def describe_batch(self, texts: Iterable[str], language: str, candidates: int = 1) -> list[list[Description]]:
        """The functions of each text. A text is a file, a class, or functions alone."""
        portions = parsed(_texts(texts, language))
        return [list(found.values()) for portion in portions for found in self.described(portion, candidates)]

    def describe(self, text: str, language: str, candidates: int = 1) -> list[Description]:
        return self.describe_batch([text], language, candidates)[0]

    def describe_files(self, paths: Sequence[str | Path], candidates: int = 1) -> Iterator[Description]:
        """The functions of these files and folders."""
        (selection := Selection(paths)).check()
        for portion in parsed(selection.sources()):
            for found in self.described(portion, candidates):
                yield from found.values()

    @staticmethod
    def graphs(text: str, language: str) -> list[Graph]:
        """The program graph of each function in the text."""
        ((_, rows),) = parsed(_texts([text], language))
        return list(map(graph_of_columns, rows.to_pylist() if rows else []))
