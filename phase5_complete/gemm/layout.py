"""Brings operands into the one form that the kernels take, so that they need no ragged loads."""

import math

import torch

from utils.operators.tensors import dense

ROW_MULTIPLE = 8  # 16 bytes of FP16: one vector load, and what TMA asks of a row


def aligned(size: int) -> int:
    """The row length that a kernel sees for a row of `size`."""
    return max(1, math.ceil(size / ROW_MULTIPLE)) * ROW_MULTIPLE


def as_matrix(x: torch.Tensor) -> torch.Tensor:
    """[..., K] as [M, K]."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def padded(tensor: torch.Tensor, *shape: int) -> torch.Tensor:
    """`tensor`, dense, and grown to `shape` with zeros. Copies only if it must."""
    if tensor.shape == shape:
        return dense(tensor)
    grown = tensor.new_zeros(shape)
    grown[tuple(map(slice, tensor.shape))] = tensor
    return grown


def padded_if_given(tensor: torch.Tensor | None, *shape: int) -> torch.Tensor | None:
    return None if tensor is None else padded(tensor, *shape)


def trimmed(out: torch.Tensor, *shape: int) -> torch.Tensor:
    """A kernel's padded [M, N] result as the contiguous `shape` that the caller expects."""
    if out.shape[1] != shape[-1]:
        out = out[:, : shape[-1]].clone(memory_format=torch.contiguous_format)
    return out.view(shape)
