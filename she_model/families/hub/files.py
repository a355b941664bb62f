"""Finds a pretrained model's files, pins their revision, and refuses any that could run code.

Only `download` reaches the network. The libraries are given a folder, and never a name on the Hub.
"""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import xxhash
from huggingface_hub import constants
from huggingface_hub.errors import (  # type: ignore[attr-defined]
    HFValidationError,
    HTTPError,
    LocalEntryNotFoundError,
)

from schemas.errors import SheError
from schemas.hub_names import HUB_PREFIX, folder_named, is_hub_name
from schemas.settings import Settings

log = logging.getLogger("she")

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
# The configuration, the weights and the tokenizer. Python files and pickles are left where they are.
_PATTERNS = ["*.json", "model*.safetensors", "*.model", "merges.txt", "vocab.txt", "chat_template.jinja"]
_SUBFOLDERS = "*/*"
_READ_BYTES = 2**24


class Snapshot(NamedTuple):
    folder: Path
    # A commit on the Hub, or a digest of a folder's files.
    revision: str


def _read_json(file: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(file.read_bytes())
    except ValueError as error:
        raise SheError(f"{file} is damaged ({error}). Delete it, and fetch the model again.") from error
    return record


def _require_only_data(name: str, folder: Path) -> None:
    if (folder / "adapter_config.json").exists():  # transformers would fetch whichever model that names.
        raise SheError(f"{name} is an adapter. Merge it into its base model, and name the folder of the result.")
    if not (folder / "config.json").is_file():
        raise SheError(f"{name} has no config.json. Name a model that `transformers` has saved.")
    config = _read_json(folder / "config.json")
    if (folder / "usage.json").exists():
        raise SheError(f"{folder} is a model that SHE trained. Name it in --run or --from, without {HUB_PREFIX}.")
    if config.get("quantization_config"):  # Their kernels are code from the Hub.
        raise SheError(f"{name} is quantized. Name the model that it was made from.")

    weight_files = [config.get("transformers_weights") or _WEIGHTS]
    if (folder / _SHARD_INDEX).exists():
        weight_files = list(_read_json(folder / _SHARD_INDEX).get("weight_map", {}).values())
    names_other_weights = config.get("transformers_weights") not in (None, _WEIGHTS, _SHARD_INDEX)
    are_safetensors = all(file.endswith(".safetensors") and (folder / file).is_file() for file in weight_files)
    if names_other_weights or not are_safetensors:
        raise SheError(f"{name} lacks weights in safetensors, and SHE loads no others. Convert it, or name another.")


def _digest_of_files(folder: Path) -> str:
    hasher = xxhash.xxh3_128()
    for file in sorted({file for pattern in _PATTERNS for file in folder.glob(pattern)}):
        hasher.update(file.name.encode())
        with file.open("rb") as stream:
            while block := stream.read(_READ_BYTES):
                hasher.update(block)
    return hasher.hexdigest()


def _folder_snapshot(name: str, folder: Path, revision: str) -> Snapshot:
    if not folder.is_dir():
        raise SheError(f"The pretrained model's folder {folder} is missing. Put it there, or name another model.")
    _require_only_data(name, folder)
    found = _digest_of_files(folder)
    if revision and revision != found:
        raise SheError(f"The files in {folder} are no longer revision {revision}. Restore them, or train again.")
    return Snapshot(folder, found)


def _hub_snapshot(name: str, revision: str, only_cached: bool) -> Snapshot:
    # The client reads its variable only on import, which may have happened already.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        path = huggingface_hub.snapshot_download(
            name.removeprefix(HUB_PREFIX),
            revision=revision or None,
            allow_patterns=_PATTERNS,
            ignore_patterns=_SUBFOLDERS,
            local_files_only=only_cached,
        )
    except HFValidationError as error:
        raise SheError(f"{name} names no model. Write hf:OWNER/NAME, or a folder such as ./NAME.") from error
    folder = Path(path)
    _require_only_data(name, folder)
    return Snapshot(folder, revision=folder.name)


def on_this_machine(name: str, revision: str) -> Snapshot:
    """The model's files, from its folder or from the Hub's cache. Without a revision, whichever is there."""
    folder = folder_named(name)
    if folder:
        return _folder_snapshot(name, folder, revision)
    try:
        return _hub_snapshot(name, revision, only_cached=True)
    except LocalEntryNotFoundError as error:
        command = f"she download {name} --revision {revision or 'main'}"
        raise SheError(f"This model needs {name}, which is not on this machine. Fetch it with `{command}`.") from error


def download(name: str, revision: str) -> Snapshot:
    """Asks the Hub for this revision, by default the newest, and fetches the files that the cache lacks."""
    if folder_named(name):
        return on_this_machine(name, revision)
    log.info("Downloading %s from the Hugging Face Hub.", name)
    try:
        return _hub_snapshot(name, revision, only_cached=False)
    except (OSError, HTTPError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SheError(
            f"Cannot download {name}: {cause} Check its name and the connection, and set HF_TOKEN if it is gated."
        ) from error


def named_by_user(name: str, revision: str) -> Snapshot:
    """The model's files, which are downloaded unless they are all here."""
    try:
        return on_this_machine(name, revision)
    except SheError:
        return download(name, revision)


def with_pinned_revision(settings: Settings) -> Settings:
    """For a pretrained model, `model.revision` becomes the commit or digest of the files that a run will read."""
    if not is_hub_name(settings.model.name):
        return settings
    # A parent hands on its pretrained model's name and revision, which is no request to download it.
    is_inherited = settings.model.revision and settings.train.start_from not in ("", "none")
    find = on_this_machine if is_inherited else named_by_user
    snapshot = find(settings.model.name, settings.model.revision)
    return settings.updated({"model.revision": snapshot.revision})
