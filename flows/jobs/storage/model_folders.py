"""Copies a model from a folder or an fsspec URL, and names it by its content.

Only safetensors, JSON and an index's Parquet are copied, so nothing else is ever loaded from elsewhere.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from flows.jobs.storage.seen_file import SHARED_SEEN, read_shared_keys
from flows.jobs.storage.series import RUN_ALIASES
from flows.jobs.storage.shipped import shipped_folder
from pipelines.sources.archives import stays_inside
from pipelines.sources.downloads import explaining_failures, remote_path
from schemas.errors import SheError
from schemas.io.credentials import hide
from schemas.io.files import digest, read_record, write_record
from schemas.settings import ModelSettings, Settings

MODEL_ID_PREFIX = "model-"
NO_PARENT = "none"
# 20270102-184012-842f01 for a run, or model-5d41402abc4b2a76 for a model from elsewhere.
STORED_ID = re.compile(rf"\d{{8}}-\d{{6}}-[0-9a-f]+|{MODEL_ID_PREFIX}[0-9a-f]{{16}}")
_CONFIG = "config.json"
_PROFILE = "usage.json"
_COPIED_SUFFIXES = (".json", ".safetensors")


class MissingModel(SheError):
    """There is no model where one was named."""


def is_url(reference: str) -> bool:
    return "://" in reference


def is_location(reference: str) -> bool:
    """Whether this value of `train.start_from` is a folder or a URL. An alias or an id wins over a folder's name."""
    if reference in ("", NO_PARENT, *RUN_ALIASES) or STORED_ID.fullmatch(reference) or shipped_folder(reference):
        return False
    return "/" in reference or Path(reference).is_dir()


def public_location(reference: str) -> str:
    """A folder or a URL without its credentials, in a form that means the same from any folder."""
    return hide(reference) if is_url(reference) else os.path.abspath(os.path.expanduser(reference))


def _file_at(location: str, name: str) -> tuple[Any, str]:
    """A file system, and the path in it of this file of the folder."""
    from fsspec.implementations.local import LocalFileSystem

    if is_url(location):
        return remote_path(location, name)
    return LocalFileSystem(), f"{location}/{name}"


def _copy_if_present(location: str, name: str, target: Path) -> bool:
    filesystem, path = _file_at(location, name)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        filesystem.get_file(path, str(target))
    except FileNotFoundError:
        target.unlink(missing_ok=True)
        return False
    return True


def _files_named(location: str, prefix: str, name: str, suffixes: tuple[str, ...]) -> list[str]:
    """A family names files and folders. This gives those of their files that may be copied."""
    names = [name]
    if not PurePosixPath(name).suffix:
        filesystem, path = _file_at(location, prefix + name)
        found = [PurePosixPath(file).relative_to(path) for file in filesystem.find(path)]
        names = [f"{name}/{file}" for file in found if stays_inside(file)]
    return [each for each in names if each.endswith(suffixes)]


def model_folder_in(folder: Path) -> Path:
    """An export is a model's folder itself, and a run keeps its model in a folder of its own."""
    is_run = not (folder / _CONFIG).exists() and (folder / "model" / _CONFIG).exists()
    return folder / "model" if is_run else folder


def model_settings(folder: Path) -> ModelSettings:
    """The settings of the model in this folder. It needs no torch."""
    config = read_record(folder / _CONFIG)
    if not isinstance(config.get("model"), dict):
        raise SheError(f"{folder / _CONFIG} is not a model's. Name a folder from `she export`.")
    return Settings().updated({"model": config["model"]}).model


def _copy_files(location: str, folder: Path, to_describe: bool = False) -> None:
    from she_model.model import WEIGHTS, model_class

    # A web server need not list its folders, so each file is asked for by name.
    for prefix in ("", "model/"):  # A run keeps its model in a folder of its own.
        if _copy_if_present(location, prefix + _CONFIG, folder / _CONFIG):
            break
    else:
        raise _missing(location)
    suffixes = (*_COPIED_SUFFIXES, ".parquet") if to_describe else _COPIED_SUFFIXES
    for name in (WEIGHTS, _PROFILE if to_describe else SHARED_SEEN, *model_class(model_settings(folder)).files):
        for file in _files_named(location, prefix, name, suffixes):
            _copy_if_present(location, prefix + file, folder / file)


def _missing(location: str) -> MissingModel:
    return MissingModel(f"{location} holds no model: it has no {_CONFIG}. Name a folder from `she export`, or a run.")


def _leave_index_out(folder: Path) -> None:
    """A new run makes an index of its own rows, so the parent's is not copied."""
    config = read_record(folder / _CONFIG)
    if config.get("has_index"):
        write_record(folder / _CONFIG, config | {"has_index": False})


def _checksum(file: Path) -> str:
    if file.suffix == ".json":  # Git and editors may change its line ends.
        return digest(json.loads(file.read_bytes()))
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def model_id(folder: Path) -> str:
    """From what a child takes from it, so that a shipped model and its copy are one. It needs no torch."""
    files = [file for file in folder.rglob("*") if file.suffix in _COPIED_SUFFIXES and file.name != _PROFILE]
    return MODEL_ID_PREFIX + digest({file.relative_to(folder).as_posix(): _checksum(file) for file in files})


@contextmanager
def _named_in_errors(location: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except SheError as error:  # The user knows nothing of our copy.
        raise type(error)(str(error).replace(str(folder), location.rstrip("/"))) from None


@contextmanager
def downloaded_model(url: str) -> Iterator[Path]:
    """A folder with all that describing needs of the export or the run at this URL. It lasts as long as the block."""
    location = public_location(url)
    with tempfile.TemporaryDirectory(prefix="she-model-") as scratch, _named_in_errors(location, Path(scratch)):
        with explaining_failures(location, _missing(location)):
            _copy_files(location, Path(scratch), to_describe=True)
        yield Path(scratch)


def copy_model(location: str, folder: Path) -> str:
    """Fills the empty folder with a model that loads, and returns its id. `location` is from `public_location`."""
    from she_model.model import load_model

    with _named_in_errors(location, folder):
        with explaining_failures(location, _missing(location)):
            _copy_files(location, folder)
        _leave_index_out(folder)
        load_model(folder)
        read_shared_keys(folder)
    return model_id(folder)
