"""Phase 3: the same three kernels, with data reused in shared memory and then in registers."""

from pathlib import Path

import torch

from utils.attention import plain_options
from utils.attention.fp32 import ThreeKernels, attention_operator
from utils.build.launcher import Extension

__all__ = ["REGISTER_BLOCKED", "RUNGS", "SHARED_TILES", "attention"]

HERE = Path(__file__).parent
EXTENSION = Extension(HERE / "binding.cpp")

_WARP_SOFTMAX = EXTENSION.launcher("warp_softmax.cu")
SHARED_TILES = ThreeKernels(
    EXTENSION.launcher("tiled_scores.cu"), _WARP_SOFTMAX, EXTENSION.launcher("tiled_values.cu")
)
REGISTER_BLOCKED = ThreeKernels(
    EXTENSION.launcher("register_blocked.cu", "blocked_scores"),
    _WARP_SOFTMAX,
    EXTENSION.launcher("register_blocked.cu", "blocked_values"),
)
RUNGS = (REGISTER_BLOCKED.as_rung("register_blocked"), SHARED_TILES.as_rung("shared_tiles"))
_attention = attention_operator("phase3_tiled::attention", RUNGS)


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
