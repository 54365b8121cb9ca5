"""The contents of a stable-baselines3 .zip file, within size limits."""

import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from tasklib_agents.datasets.sb3.legacy_tensors import load_legacy_tensors

MAX_BYTES = 2**28  # of each member once it is decompressed, and of all tensors together


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """Return the model's settings, whose pickles are still encoded, and its policy's parameters."""
    with zipfile.ZipFile(path) as archive:
        if missing := {"data", "policy.pth"} - set(archive.namelist()):
            raise ValueError(f"it has no member {missing.pop()}")
        for name in ("data", "policy.pth"):
            check_size(archive.getinfo(name).file_size)
        settings, parameters = json.loads(archive.read("data")), io.BytesIO(archive.read("policy.pth"))
    if not {"policy_class", "observation_space", "action_space"} <= settings.keys():
        raise ValueError("it does not record a policy class and its spaces")
    try:
        tensors = _load_tensors(parameters)
    except pickle.UnpicklingError:
        raise ValueError("it holds something other than weights in its policy.pth") from None
    check_size(sum(tensor.nbytes for tensor in tensors.values()))  # a strided view may far exceed its storage
    return settings, tensors


def _load_tensors(file: io.BytesIO) -> dict[str, torch.Tensor]:
    if not file.getvalue().startswith(b"PK"):
        return load_legacy_tensors(file)
    with zipfile.ZipFile(file) as inner_archive:  # torch's current format is itself a zip file
        check_size(sum(member.file_size for member in inner_archive.infolist()))
    file.seek(0)
    return dict(torch.load(file, map_location="cpu", weights_only=True))


def check_size(byte_count: int) -> None:
    """Raise a `ValueError` if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise ValueError(f"it expands to {byte_count / 2**20:,.0f} MiB, over the limit of {MAX_BYTES // 2**20} MiB")
