"""Keeps PyTorch's FP32 products in FP32, whichever way the caller has asked for less."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_ON_GPU = _BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn
_ON_CPU = _BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv


@contextlib.contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Sets whether FP32 products may round their operands to TF32. cuDNN's default is yes.

    PyTorch has older flags for this and newer `fp32_precision` switches. It reads both, and raises
    an error where they disagree, so both are set, and both are put back.
    """
    switches = [(switch, switch.fp32_precision) for switch in (*_ON_GPU, *_ON_CPU)]
    for switch, _ in switches:
        switch.fp32_precision = "ieee"
    matmul_flag, cudnn_flag = torch.get_float32_matmul_precision(), _cudnn_flag()
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    _BACKENDS.cudnn.allow_tf32 = allowed
    for switch in _ON_GPU:
        switch.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul_flag)
        _BACKENDS.cudnn.allow_tf32 = cudnn_flag
        for switch, precision in switches:
            switch.fp32_precision = "none"  # follows the global switch, as it may have before
            if switch.fp32_precision != precision:
                switch.fp32_precision = precision


def _cudnn_flag() -> bool:
    """With the switches at "ieee", reading the flag fails exactly when it is set."""
    try:
        return bool(_BACKENDS.cudnn.allow_tf32)
    except RuntimeError:
        return True
