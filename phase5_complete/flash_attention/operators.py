"""Chooses an attention rung, and lays the tensors out as `problem.cuh` wants them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F

from utils.attention import AttentionInputs, require_attention_arguments
from utils.build.launcher import Launcher
from utils.cards import AMPERE, HOPPER, TURING, card_of
from utils.operators import operator
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import FLOATS, HALVES, VECTOR_BYTES, new_output

HERE = Path(__file__).parent
FAST_HEAD_DIM = 128
HEAD_DIM_STEP = 8  # the kernels move rows in pieces of this many values
MAX_ROW_STRIDE = 2**26  # they step over several rows with an int

Kernel = Callable[[AttentionInputs], torch.Tensor]


def attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    rung: str | None = None,
) -> torch.Tensor:
    """softmax(q k^T * scale + mask) v, as `F.scaled_dot_product_attention`.

    Takes [B, H, N, D] or [B, N, D] in FP16, BF16 or FP32, with D up to 256. `rung` is "wgmma",
    "mma", "wmma" or "cuda_cores"; the default is the fastest that takes the input. If `q` is a view
    of [B, N, H, D] memory, as a packed projection's is, the result is one too.
    """
    require_attention_arguments(FLOATS, q, k, v, attn_mask, enable_gqa)
    return _attention(q, k, v, attn_mask, is_causal, scale, rung)


def run_kernel(launcher: Launcher, takes_bias: bool, inputs: AttentionInputs) -> torch.Tensor:
    """Runs a launcher whose argument is `ladder::Attention`."""
    if 0 in inputs.scores_shape:
        return _new_result(inputs.q, inputs.output_shape[3]).zero_()
    q, k, v = map(_with_aligned_rows, (inputs.q, inputs.k, inputs.v))
    bias = inputs.bias() if takes_bias else None
    key_mask = None
    if inputs.mask is not None and not takes_bias:
        rows = inputs.mask[:, :, 0].expand(-1, -1, k.shape[2]).contiguous()
        key_mask = rows.expand(*q.shape[:2], -1)
    out = _new_result(inputs.q, v.shape[3])
    launcher((q, k, v, out, key_mask, bias, inputs.is_causal, inputs.scale))
    if v.shape[3] == inputs.v.shape[3]:
        return out
    return _new_result(inputs.q, inputs.v.shape[3]).copy_(out[..., : inputs.v.shape[3]])


def _new_result(q: torch.Tensor, width: int) -> torch.Tensor:
    batches, heads, queries, _ = q.shape
    if _heads_are_inner(q):
        return new_output((batches, queries, heads, width), q).transpose(1, 2)
    return new_output((batches, heads, queries, width), q)


def _heads_are_inner(q: torch.Tensor) -> bool:
    return q.dim() == 4 and q.shape[1] > 1 and q.shape[2] > 1 and 0 < q.stride(1) < q.stride(2)


def _with_aligned_rows(x: torch.Tensor) -> torch.Tensor:
    """`x` itself if a kernel can read its rows in 16-byte pieces, else a copy padded with zeros."""
    if missing := -x.shape[3] % HEAD_DIM_STEP:
        return F.pad(x, (0, missing)).contiguous()
    strides = [stride for size, stride in zip(x.shape[:3], x.stride(), strict=False) if size > 1]
    aligned = all(stride > 0 and stride % HEAD_DIM_STEP == 0 for stride in strides)
    if (
        aligned
        and x.stride(3) == 1
        and x.stride(2) < MAX_ROW_STRIDE
        and x.data_ptr() % VECTOR_BYTES == 0
    ):
        return x
    return x.clone(memory_format=torch.contiguous_format)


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
    launcher = Launcher(HERE / f"{name}.cu", f"attention_{name}", capability=capability)
    return Rung(name, partial(run_kernel, launcher, takes_bias), (launcher,), refuses)


RUNGS = (
    _rung("wgmma", HOPPER, takes_bias=False, refuses=_beyond_fast_path),
    _rung("mma", AMPERE, takes_bias=False, refuses=_beyond_fast_path),
    _rung("wmma", TURING, takes_bias=True, refuses=_beyond_tensor_cores),
    _rung("cuda_cores", TURING, takes_bias=True, refuses=lambda inputs: None),
)


def _fake(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: object) -> torch.Tensor:
    if _heads_are_inner(q):
        return q.new_empty((q.shape[0], q.shape[2], q.shape[1], v.shape[3])).transpose(1, 2)
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


@operator("phase5_complete::attention", _fake)
def _attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
    rung: str | None,
) -> torch.Tensor:
    inputs = AttentionInputs.of(q, k, v, attn_mask, is_causal, scale)
    out = choose(RUNGS, rung, q.device, inputs).run(inputs)
    return out if q.dim() == 4 else out.squeeze(1)
