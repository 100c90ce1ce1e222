"""Where networks run. It never changes a result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

from lfpcodec.errors import SettingsError

if TYPE_CHECKING:
    import torch

Device = Literal["cpu", "cuda"]


def check_device(device: Device) -> None:
    if device not in get_args(Device):
        raise SettingsError(f"device must be cpu or cuda, not {device!r}")
    if device == "cuda":
        cuda_device()


def cuda_device() -> torch.device:
    try:
        import torch
    except ImportError:
        raise SettingsError("--device cuda needs torch: install lfpcodec's train extra, or use --device cpu") from None
    if not torch.cuda.is_available():
        raise SettingsError("torch finds no CUDA device here, so use --device cpu")
    return torch.device("cuda")
