"""Which of our code, and which libraries, each result of a run depends on.

Packages are named whole and the exceptions one by one, so that a new module counts until somebody says otherwise.
"""

import importlib.metadata

from schemas.hub_names import HUB_LIBRARIES, is_hub_name
from schemas.io.code_digest import code_digest
from schemas.io.files import digest
from schemas.settings import ModelSettings

# These store, word or look up things. What they look up is keyed by its value.
_PLUMBING = [
    "schemas.errors",
    "schemas.io",
    "schemas.presets",
    "schemas.runs",
    "schemas.settings_file",
]
_SCORING_LIBRARIES = ("torch", "nltk", "rouge-score")


def training_code() -> str:
    """All that decides the weights and their calibration."""
    scoring = ["she_model.metrics", "she_model.retrieval.reference_systems"]
    model = code_digest("schemas", "she_model", "flows.jobs.train", without=[*_PLUMBING, *scoring])
    # Validation chooses the checkpoint by BLEU, and reranking is fitted to ROUGE-L.
    validation = code_digest("she_model.metrics.bleu", "she_model.metrics.metric", "she_model.metrics.pairwise_rouge")
    return digest(model, validation, importlib.metadata.version("torch"))


def family_libraries(model: ModelSettings) -> list[str]:
    """The versions of the libraries that decide the weights of this model, and not those of every model."""
    libraries = HUB_LIBRARIES if is_hub_name(model.name) else ()
    return [importlib.metadata.version(library) for library in libraries]


def scoring_code() -> str:
    """All that leads from a model and a dataset to predictions and their scores."""
    jobs = ["flows.jobs.evaluate", "flows.jobs.scoring", "flows.jobs.storage.seen_file"]
    code = code_digest(
        "schemas", "she_model", "pipelines.parsing.sketches", *jobs, without=[*_PLUMBING, "she_model.training"]
    )
    return digest(code, [importlib.metadata.version(library) for library in _SCORING_LIBRARIES])


def reporting_code() -> str:
    """All that leads from scores to a report."""
    return code_digest("flows.reports", "flows.jobs.report", "schemas.io.markdown")
