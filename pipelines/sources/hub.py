"""Streams a Hugging Face dataset, named `hf:OWNER/NAME[/DATA_DIR][:CONFIG][@REVISION]`."""

import logging
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipelines.languages.catalogue import find_language
from pipelines.record import Record
from pipelines.sources import network
from pipelines.sources.corpora.split_names import splits_named
from pipelines.sources.corpora.tables import records_of
from schemas.errors import SheError, TransientError
from schemas.io.credentials import scrub
from schemas.settings import DataSettings

log = logging.getLogger("she")

# hf:bigcode/the-stack/data/go@v1.1, hf:team/pairs:python
HUB_SOURCE = re.compile(
    r"hf:(?!//)(?P<name>[^:@/]+(?:/[^:@/]+)?)(?:/(?P<folder>[^:@]*))?(?::(?P<config>[^@]+))?(?:@(?P<revision>.+))?"
)
# Available: ['go', 'java']
_CONFIGS = re.compile(r"(?i)available(?: configs)?: \[(.*?)\]")
# The library's own 20, each of them after the client's retries, would wait for over half an hour.
_STREAMING_RETRIES = 3


class Stream(NamedTuple):
    records: Iterator[Record]
    # Why its splits cannot be trusted, if they cannot.
    doubt: str


def _limit_waiting(request: Any) -> None:
    """Many of the Hub client's calls ask for no time limit at all."""
    limits = request.extensions["timeout"]
    request.extensions["timeout"] = {step: seconds or network.STALLED_SECONDS for step, seconds in limits.items()}


def configure_client() -> None:
    """Keeps the Hub's client from reporting on us, and from waiting for ever."""
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    from huggingface_hub.utils._http import default_client_factory

    def client() -> Any:
        usual = default_client_factory()
        usual.event_hooks["request"].append(_limit_waiting)
        return usual

    huggingface_hub.set_client_factory(client)


def _lasting_cause(error: Exception, name: str) -> str:
    """The cause and the fix, unless another try may succeed."""
    from datasets.data_files import EmptyDatasetError
    from datasets.exceptions import DataFilesNotFoundError, DatasetNotFoundError
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError) or (
        isinstance(error, DatasetNotFoundError) and "is a gated" in str(error)
    ):
        return "it is gated. Accept its terms on its page, and set HF_TOKEN."
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such revision. Name a branch, a tag or a commit after the @."
    if isinstance(error, DatasetNotFoundError | errors.RepositoryNotFoundError | errors.HFValidationError):
        return "it does not exist, or is private. Check the name, or set HF_TOKEN."
    if isinstance(error, DataFilesNotFoundError | EmptyDatasetError):
        return f"it has no data files there. Name the folder that holds them, as in hf:{name}/FOLDER."
    if isinstance(error, RuntimeError) and "scripts are no longer supported" in str(error):
        return f"it needs a loading script, which is never run. Try its Parquet copy, hf:{name}@refs/convert/parquet."
    if isinstance(error, ValueError) and (configs := _CONFIGS.search(str(error))):
        return f"name one of its configs, as in hf:{name}:CONFIG. It has {scrub(configs[1])}."
    return ""


def _failure(error: Exception, source: re.Match[str]) -> SheError:
    if cause := _lasting_cause(error, source["name"]):
        return SheError(f"Cannot read {source[0]}: {cause}")
    return TransientError(f"Cannot read {source[0]}: {scrub(error)}")


def _doubt(source: re.Match[str], splits: dict[str, str]) -> str:
    unknown = [name for name, split in splits.items() if not split]
    # A lone split, or one for each language, holds nothing out.
    if not unknown or len(splits) == 1 or all(map(find_language, splits)):
        return ""
    return (
        f"Cannot tell whether the split {unknown[0]} of {source[0]} is train, valid or test. "
        f"Name the files of the splits that you want, as in 'hf://datasets/{source['name']}/**/train*'."
    )


def commit_of(source: re.Match[str]) -> str:
    """The commit that the revision stands for."""
    configure_client()
    import huggingface_hub

    try:
        return str(huggingface_hub.dataset_info(source["name"], revision=source["revision"]).sha)
    except Exception as error:
        raise _failure(error, source) from None


def stream(source: re.Match[str], commit: str, settings: DataSettings) -> Stream:
    configure_client()
    import datasets

    datasets.config.STREAMING_OPEN_MAX_RETRIES = _STREAMING_RETRIES
    datasets.config.STREAMING_READ_MAX_RETRIES = _STREAMING_RETRIES
    name = source["name"]
    folder = source["folder"] or None
    try:
        parts = datasets.load_dataset(name, source["config"], data_dir=folder, revision=commit, streaming=True)
    except Exception as error:  # The hub, its client and each file format have their own errors.
        raise _failure(error, source) from None
    splits = dict(zip(parts, splits_named(list(parts)), strict=True))
    if renamed := [f"{part} as {split}" for part, split in splits.items() if split and not part.startswith(split)]:
        log.info("Of the splits of %s, reading %s.", source[0], ", ".join(renamed))

    def records() -> Iterator[Record]:
        try:
            for part, rows in parts.items():
                origin = "/".join(filter(None, [name, folder, source["config"], part]))
                yield from records_of(rows, origin, name, splits[part], settings)
        except SheError:
            raise
        except Exception as error:
            raise _failure(error, source) from None

    return Stream(records(), _doubt(source, splits))
