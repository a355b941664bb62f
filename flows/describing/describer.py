"""A trained model at work on new code. This is the Python interface that docs/python.md describes."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from flows.describing.files import Selection
from flows.describing.parsing import Portion, parsed
from flows.jobs.storage.model_folders import downloaded_model, is_url, model_folder_in
from flows.jobs.storage.series import find_run
from flows.jobs.storage.shipped import BASE, shipped_folder, shipped_models
from flows.jobs.workspace import DEFAULT_WORKSPACE, Workspace
from pipelines.annotating.functions import Source
from pipelines.languages.catalogue import language_named
from schemas.errors import SheError
from schemas.graph import Graph, graph_of_columns
from schemas.settings import SearchSettings, Settings, flatten, require_free_after_training
from schemas.words import reference_of
from she_model.confidence.checker import base_checker
from she_model.hardware import Hardware, choose_hardware, detect_hardware
from she_model.inference.prediction import Predictor
from she_model.inference.profile import PROFILE, InferenceProfile
from she_model.inference.reranking import CandidateSet
from she_model.inference.spelling import readable
from she_model.model import CONFIG, Candidate, Model, load_model

log = logging.getLogger("she")

# Text is decoded already, whatever it says of itself.
# Matches "# -*- coding:" in "# -*- coding: latin-1 -*-", on the first or second line.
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
    # The estimated probability that a reader would call the summary true and fit to keep.
    confidence: float
    class_name: str
    # The best first, so the first is `summary`.
    candidates: list[Alternative]


def _texts(texts: Iterable[str], language: str) -> Iterator[Source]:
    Selection([], language).check()
    return (Source("", _ENCODING_DECLARATION.sub(r"\1", text).encode(errors="replace"), language) for text in texts)


def _load_folder(folder: Path) -> tuple[Model, InferenceProfile]:
    """From an export, a run's folder, or the `model` folder in that."""
    folder = model_folder_in(folder)
    model = load_model(folder)
    if not (folder / PROFILE).exists():
        raise SheError(f"{folder} has no {PROFILE}. Name its run instead, or use a folder from `she export`.")
    return model, InferenceProfile.load(folder)


def _load_named(model: str | Path | None, workspace: str | Path, series: str | None) -> tuple[Model, InferenceProfile]:
    if model is None:
        place = Workspace(workspace)
        base = shipped_models().get(BASE)
        if base and not any(run.is_trained for run in place.runs()):
            log.info("Using the base model, as %s has no trained run.", workspace)
            return _load_folder(base)
        model = "champion"
    shipped = shipped_folder(model) if isinstance(model, str) else None
    if shipped:
        return _load_folder(shipped)
    if isinstance(model, str) and is_url(model):
        with downloaded_model(model) as folder:
            return _load_folder(folder)
    if isinstance(model, Path) or "/" in model or Path(model, CONFIG).exists():
        return _load_folder(Path(model))
    from flows.jobs.train import read_model  # A folder's model loads sooner without all that training needs.

    return read_model(find_run(Workspace(workspace), model, series))


class Describer:
    """Threads may share one. It leaves the settings of the program that it runs in as they are."""

    def __init__(self, model: Model, profile: InferenceProfile, search: SearchSettings, hardware: Hardware) -> None:
        self._predictor = Predictor(model, hardware)
        self.is_vouched_for = model.is_vouched_for
        self._search = search
        self._calibration = profile.calibration_for(search)
        self._spellings = {word: word for word in model.prose_words()} | profile.spellings
        self._checker = base_checker(hardware)
        self._warnings_given: set[str] = set()

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        workspace: str | Path = DEFAULT_WORKSPACE,
        series: str | None = None,
        settings: dict[str, object] | None = None,
        *,
        tune_process: bool = False,
    ) -> "Describer":
        """`model` is a model's folder or URL, a run's id, `latest`, `champion`, or a shipped model such as `base`.

        By default it is the champion, or the base if the workspace has no trained run. `settings` are for search and
        hardware.

        `tune_process` sets the allocator and torch's kernels up for speed, for the whole process and for good.
        """
        changes = flatten(settings or {})
        require_free_after_training(changes)
        asked = Settings().updated({key: value for key, value in changes.items() if not key.startswith("search.")})
        hardware = choose_hardware(asked.hardware) if tune_process else detect_hardware(asked.hardware)
        loaded, profile = _load_named(model, workspace, series)
        search = Settings(search=profile.search).updated(changes).search
        return cls(loaded, profile, search, hardware)

    def _sentence(self, answer: Candidate, function: dict[str, Any]) -> str:
        source_text = f"{function['class_name']} {function['code']}"
        sentence = answer.written or readable(answer.text, source_text, self._spellings, function["language"])
        return language_named(function["language"]).style.worded(sentence, function["name"])

    def _best_answers(self, candidate_set: CandidateSet, function: dict[str, Any], count: int) -> dict[str, Candidate]:
        """Up to `count` candidates that differ once they are written as sentences, by those, the best first."""
        considered = len(candidate_set.candidates) if count > 1 else 1
        answers: dict[str, Candidate] = {}
        for answer in self._calibration.answers(candidate_set, considered):
            sentence = self._sentence(answer, function)
            # The checker is to read what the user will.
            answers.setdefault(sentence, answer._replace(words=reference_of(sentence).split()))
        return dict(itertools.islice(answers.items(), count))

    def _warn_if_unchecked(self, language: str, answer: Candidate) -> None:
        reason = self._checker.why_unchecked(language, answer)
        if reason and reason not in self._warnings_given:
            self._warnings_given.add(reason)
            log.warning("%s, so their confidence is 0 there. `annotate --min-confidence 0` still writes them.", reason)

    def _alternatives(
        self, rows: pa.RecordBatch, functions: list[dict[str, Any]], count: int
    ) -> list[list[Alternative]]:
        """Up to `count` summaries of each function, each with its confidence."""
        row_numbers = []
        sentences = []
        answers = []
        for row, candidate_set in enumerate(self._predictor.candidate_sets(rows, self._search)):
            for sentence, answer in self._best_answers(candidate_set, functions[row], count).items():
                self._warn_if_unchecked(functions[row]["language"], answer)
                row_numbers.append(row)
                sentences.append(sentence)
                answers.append(answer)
        confidences = self._checker.confidences(rows.take(row_numbers), answers, self._calibration.truth).tolist()
        alternatives: list[list[Alternative]] = [[] for _ in functions]
        for row, sentence, confidence in zip(row_numbers, sentences, confidences, strict=True):
            alternatives[row].append(Alternative(sentence, confidence))
        return alternatives

    def described(self, portion: Portion, candidates: int = 1) -> list[dict[int, Description]]:
        """For each source, the descriptions by their function's number in it."""
        sources, rows = portion
        descriptions: list[dict[int, Description]] = [{} for _ in sources]
        if not rows:
            return descriptions
        functions = rows.select(["source", "number", "name", "line", "class_name", "code", "language"]).to_pylist()
        for function, alternatives in zip(functions, self._alternatives(rows, functions, candidates), strict=True):
            descriptions[function["source"]][function["number"]] = Description(
                path=sources[function["source"]].path,
                name=function["name"],
                line=function["line"],
                summary=alternatives[0].summary,
                confidence=alternatives[0].confidence,
                class_name=function["class_name"],
                candidates=alternatives,
            )
        return descriptions

    def describe_batch(self, texts: Iterable[str], language: str, candidates: int = 1) -> list[list[Description]]:
        """The functions of each text. A text is a file, a class, or functions alone."""
        portions = parsed(_texts(texts, language))
        return [list(found.values()) for portion in portions for found in self.described(portion, candidates)]

    def describe(self, text: str, language: str, candidates: int = 1) -> list[Description]:
        """The functions of one text."""
        return self.describe_batch([text], language, candidates)[0]

    def describe_files(self, paths: Sequence[str | Path], candidates: int = 1) -> Iterator[Description]:
        """The functions of these files and folders."""
        selection = Selection(paths)
        selection.check()
        for portion in parsed(selection.sources()):
            for found in self.described(portion, candidates):
                yield from found.values()

    @staticmethod
    def graphs(text: str, language: str) -> list[Graph]:
        """The program graph of each function in the text."""
        ((_, rows),) = parsed(_texts([text], language))
        return list(map(graph_of_columns, rows.to_pylist() if rows else []))
