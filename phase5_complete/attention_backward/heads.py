"""How q, k, v and their gradients lie in memory, so that neither direction needs a copy."""

from collections.abc import Sequence
from typing import Any

import torch

from phase5_complete.flash_attention.kernel import new_result
from utils.operators.gradients import needs_gradient
from utils.operators.tensors import new_output


def split_heads(packed: torch.Tensor, heads: Sequence[int]) -> tuple[torch.Tensor, ...]:
    """Views [B, heads[i], N, D] of `packed`, which is [B, N, sum(heads), D]."""
    if needs_gradient((packed,)) and not torch.compiler.is_compiling():
        return _Split.apply(packed, heads)
    return views_of(packed, heads)


def views_of(packed: torch.Tensor, heads: Sequence[int]) -> tuple[torch.Tensor, ...]:
    return packed.transpose(1, 2).split_with_sizes(heads, dim=1)


def is_packed(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> bool:
    """Whether they seem to be one projection's. It reads no stride that a compiler may change."""
    length, size = q.shape[2:]
    row = sum(x.shape[1] for x in (q, k, v)) * size
    return length > 1 and all(x.shape[2:] == q.shape[2:] and x.stride(2) == row for x in (q, k, v))


def new_gradients(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> list[torch.Tensor]:
    """Laid out as the inputs are. Packed ones are one tensor, as results must not alias."""
    if is_packed(q, k, v):
        batches, heads, length, size = q.shape
        return [new_output((batches, length, heads + k.shape[1] + v.shape[1], size), q)]
    return [new_result(x, x.shape[3]) for x in (q, k, v)]


def unpacked(gradients: Sequence[torch.Tensor], *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
    """dQ, dK and dV in what `new_gradients` gave."""
    if len(gradients) == len(inputs):
        return gradients
    return views_of(gradients[0], [x.shape[1] for x in inputs])


def _are_views_of(packed: torch.Tensor, parts: Sequence[torch.Tensor]) -> bool:
    """Whether these are `views_of(packed, ...)`, if their shapes are."""
    (batch, row, head, column), address = packed.stride(), packed.data_ptr()
    for part in parts:
        if part.data_ptr() != address or part.stride() != (batch, head, row, column):
            return False
        address += part.shape[1] * head * packed.itemsize
    return True


class _Split(torch.autograd.Function):
    """autograd would join the three gradients by copying. Attention's lie side by side already."""

    @staticmethod
    def forward(ctx: Any, packed: torch.Tensor, heads: Sequence[int]) -> tuple[torch.Tensor, ...]:
        ctx.shape = packed.shape
        return views_of(packed, heads)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        whole = gradients[0]._base
        if whole is not None and whole.shape == ctx.shape and _are_views_of(whole, gradients):
            return whole, None
        return torch.cat([gradient.transpose(1, 2) for gradient in gradients], dim=2), None
