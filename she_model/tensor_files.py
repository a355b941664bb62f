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
    pass


def _checksum(tensors: Weights, notes: dict[str, str]) -> str:
    crc = zlib.crc32(repr(sorted(notes.items())).encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def write_tensors(path: Path, tensors: Weights, **notes: str) -> None:
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        safetensors.torch.save_file(tensors, path, notes | {_CHECKSUM: _checksum(tensors, notes)})
    except safetensors.SafetensorError as error:
        raise SheError(f"Cannot write {path}: {error}. {FULL_DISK_FIX}") from error
    path.chmod(usual_mode)  # safetensors would hide the file from others who share the workspace.


def read_tensors(path: Path) -> tuple[Weights, dict[str, str]]:
    """The tensors and the notes. A file without a checksum, as other programs write it, is taken as it is."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - it is not a dict.
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFile(error) from error
    if notes.pop(_CHECKSUM, None) not in (None, _checksum(tensors, notes)):
        raise DamagedFile("its checksum does not match")
    return tensors, notes
