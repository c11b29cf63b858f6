"""A token's two operators as kernels of their own: `matvec`, and attention split over the keys."""

import math

import torch
from torch import Tensor

from final.generation import kernels
from phase5_complete.gemm.operators import ACTIVATIONS
from utils.cards import AMPERE, card_of
from utils.operators.tensors import HALVES, dense, new_output

KEYS_PER_SPLIT, MOST_SPLITS = 128, 16
GROUPED_HEADS, WIDEST_GROUPED = 8, 128  # of a block of grouped_attention.cu
GROUPING_PAYS_FROM = 200  # scores for each multiprocessor


def matvec(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    """`linear`, for a few rows of x whose length is a multiple of 8."""
    rows, columns = weight.shape
    y = new_output((*x.shape[:-1], rows), x)
    inputs = (None if each is None else dense(each) for each in (x, weight, bias, residual))
    kernels.MATVEC((*inputs, y, x.numel() // columns, rows, columns, ACTIVATIONS.index(activation)))
    return y


class SplitAttention:
    """One query a head, on a layer's cache [B, kv_heads, capacity, D]. It owns the splits' sums."""

    def __init__(
        self, heads: int, keys: Tensor, count: int | None = None, grouped: bool | None = False
    ) -> None:
        """`grouped=None` takes grouped_attention.cu wherever it can run and is the faster."""
        self.batch, self.kv_heads, self.capacity, head_dim = keys.shape
        card = card_of(keys.device)
        if grouped is None:
            can = card.capability >= AMPERE and keys.dtype in HALVES and head_dim <= WIDEST_GROUPED
            scores = self.batch * heads * self.capacity
            grouped = (
                can and heads > self.kv_heads and scores > GROUPING_PAYS_FROM * card.multiprocessors
            )
        self.launcher = kernels.GROUPED_ATTENTION if grouped else kernels.SPLIT_ATTENTION
        if count is None:  # enough to fill the card, if there are that many keys
            packs = self.kv_heads * math.ceil(heads / self.kv_heads / GROUPED_HEADS)
            filling = 2 * card.multiprocessors // (self.batch * (packs if grouped else heads))
            count = max(min(filling, math.ceil(self.capacity / KEYS_PER_SPLIT), MOST_SPLITS), 1)
        outputs = new_output((self.batch, heads, count, head_dim), keys, torch.float32)
        log_sums = new_output((self.batch, heads, count), keys, torch.float32)
        self.splits = outputs, log_sums, heads, count, head_dim
        self.scale = head_dim**-0.5

    def attend(
        self, q: Tensor, keys: Tensor, values: Tensor, positions: Tensor, overlaps: bool = False
    ) -> None:
        """Leaves its result in `splits`."""
        sizes = self.batch, self.kv_heads, self.capacity
        self.launcher((q, keys, values, positions, self.splits, *sizes, self.scale), overlaps)

    def join_into(self, out: Tensor, overlaps: bool = False) -> Tensor:
        kernels.JOIN_SPLITS(self.splits, out, self.batch, overlaps)
        return out

    def __call__(self, q: Tensor, keys: Tensor, values: Tensor, positions: Tensor) -> Tensor:
        """q [B, heads, 1, D] on the slots up to positions[b]."""
        self.attend(dense(q), keys, values, positions)
        return self.join_into(new_output(q.shape, q))
