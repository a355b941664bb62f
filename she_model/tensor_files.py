"""Safetensors files with a checksum. The format has none, so damaged weights would load and give nonsense."""

import zlib
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from schemas.errors import FULL_DISK_FIX, SheError

Weights = dict[str, Tensor]
_CHECKSUM = "crc32"


class DamagedFile(Exception):
    """A file of tensors is missing, cut short or scrambled."""


def _checksum(tensors: Weights, metadata: dict[str, str]) -> str:
    crc = zlib.crc32(repr(sorted(metadata.items())).encode())
    for name, tensor in sorted(tensors.items()):
        content = tensor.reshape(-1).view(torch.uint8).numpy()
        crc = zlib.crc32(name.encode(), crc)
        crc = zlib.crc32(content.data, crc)
    return f"{crc:08x}"


def halved(tensors: Weights) -> Weights:
    """In float16, but for a tensor of whole numbers, or one with a value that is too large for it."""
    stored = {}
    for name, tensor in tensors.items():
        fits = tensor.is_floating_point() and bool(tensor.half().isfinite().all())
        stored[name] = tensor.half() if fits else tensor
    return stored


def write_tensors(path: Path, tensors: Weights, **metadata: str) -> None:
    """Writes the tensors and the metadata, with a checksum of both."""
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    checksum = _checksum(tensors, metadata)
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        safetensors.torch.save_file(tensors, path, metadata | {_CHECKSUM: checksum})
    except safetensors.SafetensorError as error:
        raise SheError(f"Cannot write {path}: {error}. {FULL_DISK_FIX}") from error
    path.chmod(usual_mode)  # safetensors would hide the file from others who share the workspace.


def read_tensors(path: Path) -> tuple[Weights, dict[str, str]]:
    """The tensors and the metadata. A file without a checksum, as other programs write it, is taken as it is."""
    try:
        # safetensors calls every file that it cannot open missing, also one that we only lack the right to read.
        path.open("rb").close()
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (safetensors.SafetensorError, FileNotFoundError) as error:
        raise DamagedFile(error) from error
    stored_checksum = metadata.pop(_CHECKSUM, None)
    if stored_checksum is not None and stored_checksum != _checksum(tensors, metadata):
        raise DamagedFile("its checksum does not match")
    return tensors, metadata
