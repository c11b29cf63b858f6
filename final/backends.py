"""What runs a model: the kernels on a GPU, the kernels on the emulator, or PyTorch."""

from typing import Literal, get_args

import torch

from utils.build.errors import ToolchainError

Backend = Literal["auto", "cuda", "emulator", "torch"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)


def require_backend(backend: str) -> Backend:
    """`backend` itself, if it is one of `BACKENDS` and this machine can run it."""
    known = next((name for name in BACKENDS if name == backend), None)
    if known is None:
        raise ValueError(
            f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}."
        )
    if known == "cuda" and not torch.cuda.is_available():
        raise ToolchainError(
            "backend='cuda' needs a GPU, and PyTorch sees none. Use 'emulator' to run the kernels "
            "on the CPU, or 'torch'. `ladder doctor` says what this machine lacks."
        )
    return known


def home_device(backend: Backend) -> torch.device:
    """Where a model that loads its own weights should put them."""
    if backend != "emulator" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu")


def resolve_backend(backend: Backend, device: torch.device) -> Backend:
    """What runs a model whose weights are on `device`. The answer is never "auto"."""
    if backend == "auto":
        return "cuda" if device.type == "cuda" else "torch"
    needed = {"cuda": "cuda", "emulator": "cpu"}.get(backend, device.type)
    if device.type != needed:
        raise ValueError(
            f"backend={backend!r} needs the model on the {needed} device, but it is on {device}. "
            f"Call .{needed}() on it."
        )
    return backend
