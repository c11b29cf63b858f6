"""Phase 2: attention as three kernels, in which one thread computes one output."""

from pathlib import Path

import torch

from phase2_naive.addition import vector_add
from utils.attention import attention_fake, require_attention_arguments
from utils.attention.fp32 import ThreeKernels, run_rung
from utils.build.launcher import Launcher
from utils.operators import operator

__all__ = ["NAIVE", "RUNGS", "attention", "vector_add"]

HERE = Path(__file__).parent

NAIVE = ThreeKernels(
    Launcher(HERE / "naive_scores.cu"),
    Launcher(HERE / "naive_softmax.cu"),
    Launcher(HERE / "naive_values.cu"),
)
RUNGS = (NAIVE.as_rung("naive"),)


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    rung: str | None = None,
) -> torch.Tensor:
    """As `F.scaled_dot_product_attention`, for FP32 [B, H, N, D] or [B, N, D] with D <= 256."""
    require_attention_arguments([torch.float32], q, k, v, attn_mask)
    return _attention(q, k, v, attn_mask, is_causal, scale, rung)


@operator("phase2_naive::attention", attention_fake)
def _attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
    rung: str | None,
) -> torch.Tensor:
    return run_rung(RUNGS, rung, q, k, v, attn_mask, is_causal, scale)
