"""Phase 2: attention as three kernels, in which one thread computes one output."""

import torch

from phase2_naive.addition import vector_add
from phase2_naive.extension import EXTENSION
from utils.attention import plain_options
from utils.attention.fp32 import ThreeKernels, attention_operator

__all__ = ["NAIVE", "RUNGS", "attention", "vector_add"]

NAIVE = ThreeKernels(
    EXTENSION.launcher("naive_scores.cu"),
    EXTENSION.launcher("naive_softmax.cu"),
    EXTENSION.launcher("naive_values.cu"),
)
RUNGS = (NAIVE.as_rung("naive"),)
_attention = attention_operator("phase2_naive::attention", RUNGS)


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    rung: str | None = None,
) -> torch.Tensor:
    """As `F.scaled_dot_product_attention`, for FP32 with D <= 256, and without dropout."""
    options = plain_options(q, k, attn_mask, dropout_p, is_causal, scale)
    return _attention(q, k, v, *options, rung, enable_gqa)
