"""Phase 4: attention in one kernel, whose online softmax never stores the N x N scores."""

from functools import partial
from pathlib import Path

import torch

from utils.attention import AttentionInputs, attention_fake, require_attention_arguments
from utils.attention.fp32 import Attend, run_fused, run_padded, run_rung
from utils.build.launcher import Launcher
from utils.operators import operator
from utils.operators.rungs import Rung

__all__ = ["RUNGS", "attention"]

HERE = Path(__file__).parent
TUNED_HEAD_DIMS = (32, 64, 128)  # those that fused_tuned.cu is compiled for

_PLAIN = Launcher(HERE / "fused_plain.cu")
_TUNED = Launcher(HERE / "fused_tuned.cu")


def _tuned_head_dim(inputs: AttentionInputs) -> int | None:
    widest = max(inputs.q.shape[-1], inputs.v.shape[-1])
    return next((size for size in TUNED_HEAD_DIMS if size >= widest), None)


def _tuned_refuses(inputs: AttentionInputs) -> str | None:
    return None if _tuned_head_dim(inputs) else f"takes head sizes up to {TUNED_HEAD_DIMS[-1]}"


def _run_tuned(inputs: AttentionInputs) -> torch.Tensor:
    head_dim = _tuned_head_dim(inputs)
    assert head_dim is not None
    return run_padded(partial(run_fused, _TUNED), inputs, head_dim)


RUNGS: tuple[Rung[Attend], ...] = (
    Rung("tuned", _run_tuned, (_TUNED,), _tuned_refuses),
    Rung("plain", partial(run_fused, _PLAIN), (_PLAIN,)),
)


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


@operator("phase4_fused::attention", attention_fake)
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
