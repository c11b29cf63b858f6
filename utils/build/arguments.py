"""Packs Python values as the `ladder::Argument` records that `bind.cuh` unpacks."""

import struct
from collections.abc import Iterator
from typing import TypeAlias

import torch

Argument: TypeAlias = "torch.Tensor | int | float | tuple[Argument, ...] | None"

# These numbers are `ladder::Kind`.
_NONE, _INTEGER, _REAL = 0, 1, 2
_TENSOR_KINDS = {
    torch.float32: 3,
    torch.float16: 4,
    torch.bfloat16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.uint8: 8,
    torch.bool: 9,
    torch.int16: 10,
}
_MAX_RANK = 4
_SCALAR = struct.Struct("qq64x")
_FLOAT = struct.Struct("qd64x")
_TENSOR = struct.Struct("qQ4q4q")


def flatten(arguments: "tuple[Argument, ...]") -> Iterator[torch.Tensor | int | float | None]:
    """A tuple stands for a C++ struct, whose fields are passed one by one."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from flatten(argument)
        else:
            yield argument


def pack(value: torch.Tensor | int | float | None) -> bytes:
    if value is None:
        return _SCALAR.pack(_NONE, 0)
    if isinstance(value, int):
        return _SCALAR.pack(_INTEGER, value)
    if isinstance(value, float):
        return _FLOAT.pack(_REAL, value)
    missing = _MAX_RANK - value.dim()
    if missing < 0 or value.dtype not in _TENSOR_KINDS:
        raise TypeError(f"A launcher cannot take a {value.dim()}-D tensor of {value.dtype}.")
    sizes, strides = (*value.shape, *[1] * missing), (*value.stride(), *[0] * missing)
    return _TENSOR.pack(_TENSOR_KINDS[value.dtype], value.data_ptr(), *sizes, *strides)
