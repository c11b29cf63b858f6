"""Random inputs for attention, a kind of trouble each, and the check of an operator on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from utils.checking import Accuracy, Operator, check
from utils.emulator import lazy_tensor

MaskMaker = Callable[[int, int, int, int], torch.Tensor]  # from batch, heads, queries, keys


@dataclass(frozen=True)
class Case:
    name: str
    batch: int = 1
    heads: int = 1
    queries: int = 37
    keys: int = 75
    head_dim: int | None = None  # None leaves the choice to the test
    value_dim: int | None = None  # None is the same as head_dim
    spread: float = 1.0  # the standard deviation of q, and so of the scores
    scale: float | None = None
    is_causal: bool = False
    mask: MaskMaker | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def options(self) -> dict[str, Any]:
        return {"is_causal": self.is_causal, "scale": self.scale}

    def draw(
        self, device: torch.device, dtype: torch.dtype = torch.float32, head_dim: int = 64
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor | None]:
        """Fresh q, k, v and mask."""
        head_dim = self.head_dim or head_dim
        q = torch.randn(self.batch, self.heads, self.queries, head_dim) * self.spread
        k = torch.randn(self.batch, self.heads, self.keys, head_dim)
        v = torch.randn(self.batch, self.heads, self.keys, self.value_dim or head_dim)
        mask = None
        if self.mask is not None:
            mask = self.mask(self.batch, self.heads, self.queries, self.keys)
            mask = mask.to(device, dtype if mask.is_floating_point() else torch.bool)
        return q.to(device, dtype), k.to(device, dtype), v.to(device, dtype), mask

    def lazy(
        self, dtype: torch.dtype = torch.float32, head_dim: int = 64
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """q, k and v that take no memory, for a sampled launch."""
        head_dim, heads = self.head_dim or head_dim, (self.batch, self.heads)
        return (
            lazy_tensor((*heads, self.queries, head_dim), dtype),
            lazy_tensor((*heads, self.keys, head_dim), dtype),
            lazy_tensor((*heads, self.keys, self.value_dim or head_dim), dtype),
        )

    def check(
        self,
        attention: Operator,
        reference: Operator,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        head_dim: int = 64,
    ) -> Accuracy:
        q, k, v, mask = self.draw(device, dtype, head_dim)
        reduction = reduction_of(self.keys, q.shape[-1], self.spread)
        return check(attention, reference, q, k, v, mask, reduction=reduction, **self.options)


def reduction_of(keys: int, head_dim: int, spread: float = 1.0) -> int:
    """The checker's `reduction` for attention, whose rounding errors come from two sums.

    exp() turns a score's absolute error into a relative one, so large scores count for more.
    """
    return keys + math.ceil(head_dim * max(spread, 1.0) ** 2)


def _random_mask(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    mask = torch.rand(batch, heads, queries, keys) < 0.7
    mask[:, :, 1::7] = False  # some queries see no key at all
    return mask


def _late_keys_only(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    return (torch.arange(keys) >= keys - 9)[None]


def _padding_mask(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    return torch.arange(keys) < torch.randint(1, keys + 1, (batch, 1, 1, 1))


def _bias_by_head(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    bias = torch.randn(heads, keys, queries).transpose(1, 2)
    return bias.masked_fill_(bias < -1, -math.inf)


def _padded_queries(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    """Hugging Face's masks hide by a very low number, so a query that sees nothing averages all."""
    return torch.zeros(queries, keys).masked_fill_(~_by_query(batch, heads, queries, keys), -1e25)


def _by_query(batch: int, heads: int, queries: int, keys: int) -> torch.Tensor:
    return torch.arange(queries)[:, None] % 3 > 0


# What an exercise is graded on. No tile size divides the odd sizes, and 203 keys need several.
UNMASKED_CASES = (
    Case("whole_tiles", queries=64, keys=128),
    Case("one_query", queries=1),
    Case("one_key", keys=1),
    Case("several_heads", batch=2, heads=3, queries=9, keys=19),
    Case("odd_sizes", queries=113, keys=203),
    Case("odd_head_size", head_dim=59),
    Case("large_scores", keys=139, spread=40.0),
    Case("own_scale", scale=0.05),
    Case("over_1024_keys", queries=2, keys=1031),
    Case("over_1024_queries", queries=1031, keys=2, head_dim=8),
)
# For a kernel that takes any two widths.
WIDTH_CASES = (
    Case("wider_values", queries=19, head_dim=24, value_dim=70),
    Case("narrower_values", queries=19, head_dim=64, value_dim=7),
)
WIDEST_CASE = Case("head_size_256", queries=19, keys=37, head_dim=256)
# The longest row that phases 2 to 4 must serve. A sampled block may be cut short before its end.
MOST_KEYS_CASE = Case("most_keys", queries=3, keys=10_000, head_dim=8)
LOW_ROWS_CASE = Case("very_low_rows", queries=9, keys=35, mask=_padded_queries)
MASKED_CASES = (
    Case("causal", queries=141, keys=141, is_causal=True),
    Case("random_mask", batch=2, heads=2, queries=17, keys=35, mask=_random_mask),
    Case("first_tiles_hidden", queries=9, keys=277, mask=_late_keys_only),
    LOW_ROWS_CASE,
)
CORE_CASES = UNMASKED_CASES + MASKED_CASES

FURTHER_CASES = (
    Case("head_size_1", head_dim=1),
    Case("head_size_32", head_dim=32),
    Case("head_size_100", queries=19, head_dim=100),
    WIDEST_CASE,
    *WIDTH_CASES,
    Case("negative_scale", scale=-0.1, is_causal=True),
    Case("zero_scale", scale=0.0, is_causal=True),
    Case("causal_with_more_queries", queries=150, keys=21, is_causal=True),
    Case("causal_with_more_keys", queries=21, keys=150, is_causal=True),
    Case("causal_and_mask", is_causal=True, mask=_random_mask),
    Case("padding_mask", batch=3, heads=2, queries=5, keys=41, mask=_padding_mask),
    Case("float_mask", batch=2, heads=2, queries=11, keys=23, mask=_bias_by_head),
    Case("mask_of_whole_rows", mask=_by_query),
)

GPU_CASES = (
    Case("many_tiles", batch=2, heads=3, queries=1000, keys=1111),
    Case("many_causal_tiles", batch=2, heads=3, queries=1111, keys=1111, is_causal=True),
    Case("many_masked_tiles", batch=2, heads=2, queries=333, keys=555, mask=_random_mask),
    Case("long_rows", queries=50, keys=8192),
)

# Each passes 65,535, where a grid's y and z end.
GRID_LIMIT_CASES = (
    Case("many_batches", batch=65_537, queries=1, keys=2),
    Case("many_heads", heads=65_537, queries=1, keys=2),
    Case("many_padded_batches", batch=21_847, heads=3, queries=1, keys=2, mask=_padding_mask),
    Case("many_queries", queries=70_001, keys=3, is_causal=True),
)

# Sampled, on the emulator. Between them, q, k, v, the scores and the output pass 2^31 elements.
FULL_SIZE_CASES = (
    Case("most_heads_and_long_q", heads=65_535, queries=1601, keys=67),
    Case("most_heads_and_long_k", heads=65_535, queries=67, keys=1601),
    Case("most_queries_and_keys", heads=4, queries=65_535, keys=10_000),
)
# A capped grid falls far short of these rows, and no sampled block is stopped before it has stored.
MOST_ROWS_CASE = Case("most_rows", heads=16_001, queries=65_535, keys=2, head_dim=2)


def lazy_projections(
    dtype: torch.dtype, batch: int, heads: int, *lengths: int
) -> list[torch.Tensor]:
    """One for each length. Heads lie side by side, so one head's rows may span 2^31 elements."""
    return [lazy_tensor((batch, rows, heads, 64), dtype).transpose(1, 2) for rows in lengths]
