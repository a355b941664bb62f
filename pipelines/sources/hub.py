"""Streams a Hugging Face dataset, named `hf:OWNER/NAME[:CONFIG][@REVISION]`."""

import os
import re
from collections.abc import Iterator

from pipelines.rows import Record
from pipelines.sources.tables import records_of, split_in
from schemas.credentials import scrub
from schemas.errors import SheError, TransientError
from schemas.settings import DataSettings

HUB_SOURCE = re.compile(r"hf:(?!//)(?P<name>[^:@]+)(?::(?P<config>[^@]+))?(?:@(?P<revision>.+))?")


def stream(source: re.Match[str], settings: DataSettings) -> tuple[str, Iterator[Record]]:
    """The commit that the revision stands for, and that commit's rows."""
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import datasets
    import huggingface_hub

    name, config = source["name"], source["config"]
    try:
        commit = str(huggingface_hub.dataset_info(name, revision=source["revision"]).sha)
        splits = datasets.load_dataset(name, config, revision=commit, streaming=True)
    except Exception as error:  # The hub, its client and each file format have their own errors.
        raise TransientError(f"Cannot open {source[0]}: {scrub(error)}") from None

    def records() -> Iterator[Record]:
        try:
            for split, rows in splits.items():
                yield from records_of(rows, f"{name}/{config or ''}/{split}", name, split_in(split), settings)
        except SheError:
            raise
        except Exception as error:
            raise TransientError(f"Streaming {source[0]} broke off: {scrub(error)}") from None

    return commit, records()
