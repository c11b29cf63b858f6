"""Phase 3: the same three kernels, with data reused in shared memory and then in registers."""

from pathlib import Path

import torch

from utils.attention import attention_fake, require_attention_arguments
from utils.attention.fp32 import ThreeKernels, run_rung
from utils.build.launcher import Launcher
from utils.operators import operator

__all__ = ["REGISTER_BLOCKED", "RUNGS", "SHARED_TILES", "attention"]

HERE = Path(__file__).parent

_WARP_SOFTMAX = Launcher(HERE / "warp_softmax.cu")
SHARED_TILES = ThreeKernels(
    Launcher(HERE / "tiled_scores.cu"), _WARP_SOFTMAX, Launcher(HERE / "tiled_values.cu")
)
REGISTER_BLOCKED = ThreeKernels(
    Launcher(HERE / "register_blocked.cu", "blocked_scores"),
    _WARP_SOFTMAX,
    Launcher(HERE / "register_blocked.cu", "blocked_values"),
)
RUNGS = (REGISTER_BLOCKED.as_rung("register_blocked"), SHARED_TILES.as_rung("shared_tiles"))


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


@operator("phase3_tiled::attention", attention_fake)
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
