"""What `torch.autocast` does to an operator: the same as to PyTorch's own of its kind.

A rule takes the operator, autocast's dtype and the arguments, and returns the result.
"""

from collections.abc import Callable
from typing import Any

import torch

from utils.operators.tensors import FLOATS

Rule = Callable[..., Any]


def cast(value: Any, dtype: torch.dtype) -> Any:
    """Autocast leaves FP64 alone, and all that is no floating-point tensor."""
    return value.to(dtype) if isinstance(value, torch.Tensor) and value.dtype in FLOATS else value


def in_lower_precision(run: Callable[..., Any], dtype: torch.dtype, *arguments: Any) -> Any:
    """The rule of matrix products."""
    return run(*(cast(value, dtype) for value in arguments))


def in_float32(run: Callable[..., Any], dtype: torch.dtype, *arguments: Any) -> Any:
    """The rule of reductions."""
    return in_lower_precision(run, torch.float32, *arguments)


def dtype_in_force(arguments: tuple[Any, ...]) -> torch.dtype | None:
    """Autocast's dtype on the first tensor's device, or None if it is off there."""
    for value in arguments:
        if isinstance(value, torch.Tensor):
            where = value.device.type
            is_on = where in ("cuda", "cpu") and torch.is_autocast_enabled(where)
            return torch.get_autocast_dtype(where) if is_on else None
    return None
