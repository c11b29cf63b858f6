"""`split_heads`: a packed projection as q, k and v, with no copy in either direction."""

from collections.abc import Sequence
from typing import Any

import torch

from utils.operators.gradients import needs_gradient


def split_heads(packed: torch.Tensor, heads: Sequence[int]) -> tuple[torch.Tensor, ...]:
    """Views [B, heads[i], N, D] of `packed`, which is [B, N, sum(heads), D]."""
    if needs_gradient((packed,)) and not torch.compiler.is_compiling():
        return _Split.apply(packed, heads)
    return views_of(packed, heads)


def views_of(packed: torch.Tensor, heads: Sequence[int]) -> tuple[torch.Tensor, ...]:
    return packed.transpose(1, 2).split_with_sizes(heads, dim=1)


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
