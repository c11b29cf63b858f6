"""Chooses an attention rung, and lays the tensors out as `problem.cuh` wants them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from utils.attention.arguments import (
    AttentionInputs,
    attention_fake,
    batch_shape,
    check_for,
    is_plain,
    plain_options,
)
from utils.build.launcher import Extension, Launcher
from utils.cards import AMPERE, HOPPER, TURING, card_of
from utils.operators import Plan, autocast, planned_operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import FLOATS, HALVES

HERE = Path(__file__).parent
EXTENSION = Extension(HERE / "binding.cpp")
FAST_HEAD_DIM = 128
HEAD_DIM_STEP = 8  # the kernels move rows in pieces of this many values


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
    """softmax(q k^T * scale + mask) v, as `F.scaled_dot_product_attention`, without dropout.

    Takes FP16, BF16 or FP32, with D up to 256. `rung` is "wgmma", "mma", "wmma" or "cuda_cores";
    the default is the fastest that takes the input. If `q` is a view of [B, N, H, D] memory, as a
    packed projection's is, the result is one too.
    """
    attn_mask, is_causal, scale = plain_options(q, k, attn_mask, dropout_p, is_causal, scale)
    return _attention(q, k, v, attn_mask, is_causal, scale, rung, enable_gqa)


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    rung: str | None = None,
) -> torch.Tensor:
    """`attention`, under PyTorch's names for the parameters."""
    options = plain_options(query, key, attn_mask, dropout_p, is_causal, scale)
    return _attention(query, key, value, *options, rung, enable_gqa)


@dataclass(frozen=True)
class Kernel:
    """Runs a launcher whose argument is `ladder::Attention`."""

    launcher: Launcher
    takes_bias: bool

    def __call__(self, inputs: AttentionInputs) -> torch.Tensor:
        q, mask, width = inputs.q, inputs.mask, inputs.v.shape[3]
        if 0 in inputs.scores_shape:
            return _new_result(q, width).zero_()
        key_mask, bias = None, inputs.bias() if self.takes_bias else None
        if mask is not None and not self.takes_bias:
            key_mask = mask[:, :, :1].expand(-1, -1, -1, inputs.k.shape[2]).contiguous()
        operands = *map(_padded, (q, inputs.k, inputs.v)), key_mask, bias
        native = self.launcher.operator("attention", q.device)
        out = native(*operands, inputs.is_causal, inputs.scale, _heads_are_inner(q))
        return out if out.shape[3] == width else _new_result(q, width).copy_(out[..., :width])

    def takes_as_given(self, q: Any, k: Any, v: Any, mask: torch.Tensor | None) -> bool:
        """Whether the native operator needs no help with these arguments."""
        if not is_plain(q, k, v) or 0 in (*q.shape, *k.shape):
            return False
        if q.shape[3] % HEAD_DIM_STEP or v.shape[3] % HEAD_DIM_STEP:
            return False
        if mask is None or self.takes_bias or mask.dim() != 4:
            return mask is None
        return mask.shape[3] == k.shape[2] and mask.stride(3) == 1


def _new_result(q: torch.Tensor, width: int) -> torch.Tensor:
    batches, heads, queries, _ = q.shape
    if _heads_are_inner(q):
        return q.new_empty((batches, queries, heads, width)).transpose(1, 2)
    return q.new_empty((batches, heads, queries, width))


def _heads_are_inner(q: torch.Tensor) -> bool:
    return q.shape[1] > 1 and q.shape[2] > 1 and 0 < q.stride(1) < q.stride(2)


def _padded(x: torch.Tensor) -> torch.Tensor:
    missing = -x.shape[3] % HEAD_DIM_STEP
    return F.pad(x, (0, missing)) if missing else x


def _beyond_tensor_cores(inputs: AttentionInputs) -> str | None:
    if inputs.q.dtype not in HALVES:
        return "takes float16 or bfloat16"
    if inputs.q.dtype == torch.bfloat16 and not card_of(inputs.q.device).runs(AMPERE):
        return "needs sm_80 for bfloat16"
    return None


def _beyond_fast_path(inputs: AttentionInputs) -> str | None:
    mask = inputs.mask
    if inputs.q.dtype not in HALVES:
        return "takes float16 or bfloat16"
    if max(inputs.q.shape[3], inputs.v.shape[3]) > FAST_HEAD_DIM:
        return f"takes head sizes up to {FAST_HEAD_DIM}"
    if mask is not None and (mask.dtype != torch.bool or (mask.shape[2] > 1 and mask.stride(2))):
        return "takes no attn_mask but a bool one that is the same for every query"
    if not inputs.scale >= torch.finfo(torch.float32).tiny:  # a smaller one reaches it as 0
        return "takes a positive scale"
    return None


def _rung(
    name: str, capability: int, takes_bias: bool, refuses: Callable[..., str | None]
) -> Rung[Kernel]:
    launcher = EXTENSION.launcher(f"{name}.cu", f"attention_{name}", capability=capability)
    return Rung(name, Kernel(launcher, takes_bias), (launcher,), refuses)


RUNGS = (
    _rung("wgmma", HOPPER, takes_bias=False, refuses=_beyond_fast_path),
    _rung("mma", AMPERE, takes_bias=False, refuses=_beyond_fast_path),
    _rung("wmma", TURING, takes_bias=True, refuses=_beyond_tensor_cores),
    _rung("cuda_cores", TURING, takes_bias=True, refuses=lambda inputs: None),
)


def _follows_q(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> bool:
    """Whether the result takes q's layout. If not, it is contiguous."""
    return q.dim() == 4 and q.shape[:2] == batch_shape(q, k, v)


def _fake(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: object) -> torch.Tensor:
    return _new_result(q, v.shape[-1]) if _follows_q(q, k, v) else attention_fake(q, k, v)


@planned_operator(
    "phase5_complete::attention",
    _fake,
    check=check_for(FLOATS),
    autocast=autocast.in_lower_precision,
)
def _attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
    rung: str | None,
    enable_gqa: bool = True,
) -> Plan[torch.Tensor]:
    inputs = AttentionInputs.of(q, k, v, attn_mask, is_causal, scale)
    kernel, factor = choose(RUNGS, rung, q.device, inputs).run, inputs.scale
    if isinstance(kernel, Kernel) and kernel.takes_as_given(q, k, v, attn_mask):
        native, inner = kernel.launcher.operator("attention", q.device), _heads_are_inner(q)
        return lambda q, k, v, mask, *_: native(q, k, v, mask, None, is_causal, factor, inner)

    follows_q, shape = _follows_q(q, k, v), (*batch_shape(q, k, v), q.shape[-2], v.shape[-1])

    def plan(q: Any, k: Any, v: Any, mask: Any, *_: object) -> torch.Tensor:
        out = kernel(AttentionInputs.of(q, k, v, mask, is_causal, factor))
        return out if follows_q else out.contiguous().view(shape)

    return plan
