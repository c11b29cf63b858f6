"""`attention`: chooses a rung for the call, and plans it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from phase5_complete.flash_attention.general.kernel import GeneralKernel
from phase5_complete.flash_attention.general.tiling import gains_from_generality, has_few_rows
from phase5_complete.flash_attention.kernel import Kernel, KernelByType, heads_are_inner, new_result
from utils.attention.arguments import (
    AttentionInputs,
    attention_fake,
    batch_shape,
    check_for,
    is_lower_right,
    plain_options,
)
from utils.build.launcher import Extension
from utils.cards import AMPERE, HOPPER, TURING, card_of
from utils.operators import Plan, autocast, planned_operator
from utils.operators.gradients import needs_gradient
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import FLOATS, HALVES

HERE = Path(__file__).parent
EXTENSION = Extension(HERE / "binding.cpp")
FAST_HEAD_DIM = 128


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
    """softmax(q k^T * scale + mask) v, as `F.scaled_dot_product_attention`.

    Takes FP16, BF16 or FP32, with D up to 256. `rung` names one of `RUNGS`;
    the default is the fastest that takes the input. If `q` is a view of [B, N, H, D] memory, as a
    packed projection's is, the result is one too.
    """
    lower_right = attn_mask is not None and is_lower_right(attn_mask, is_causal, q, k)
    mask, is_causal, scale = plain_options(
        q, k, None if lower_right else attn_mask, 0.0, is_causal, scale
    )
    if dropout_p or needs_gradient((q, k, v, mask)):
        from phase5_complete.attention_backward.operators import attention_for_training

        return attention_for_training(
            (q, k, v, mask), is_causal, scale, rung, enable_gqa, lower_right, dropout_p
        )
    return _attention(q, k, v, mask, is_causal, scale, rung, enable_gqa, lower_right)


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
    options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa, "rung": rung}
    return attention(query, key, value, attn_mask, dropout_p, is_causal, **options)


def _beyond_tensor_cores(inputs: AttentionInputs) -> str | None:
    if inputs.q.dtype not in HALVES:
        return "takes float16 or bfloat16"
    if inputs.q.dtype == torch.bfloat16 and not card_of(inputs.q.device).runs(AMPERE):
        return "needs sm_80 for bfloat16"
    return None


def _beyond_general(inputs: AttentionInputs) -> str | None:
    if inputs.q.dtype not in HALVES:
        return "takes float16 or bfloat16"
    if not inputs.scale >= torch.finfo(torch.float32).tiny:  # a smaller one reaches it as 0
        return "takes a positive scale"
    return None


def _beyond_fast_path(inputs: AttentionInputs) -> str | None:
    mask = inputs.mask
    if max(inputs.q.shape[3], inputs.v.shape[3]) > FAST_HEAD_DIM:
        return f"takes head sizes up to {FAST_HEAD_DIM}"
    if inputs.lower_right or (
        mask is not None and (mask.dtype != torch.bool or (mask.shape[2] > 1 and mask.stride(2)))
    ):
        return "takes no attn_mask but a bool one that is the same for every query"
    return _beyond_general(inputs)


def _rung(
    name: str, capability: int, takes_bias: bool, refuses: Callable[..., str | None]
) -> Rung[Kernel]:
    launcher = EXTENSION.launcher(f"{name}.cu", f"attention_{name}", capability=capability)
    kind = KernelByType if capability == HOPPER else Kernel
    return Rung(name, kind(launcher, takes_bias), (launcher,), refuses)


def _general_rung(name: str, capability: int) -> Rung[Kernel]:
    launcher = EXTENSION.launcher(f"general/{name}.cu", f"attention_{name}", capability=capability)
    return Rung(name, GeneralKernel(launcher, takes_bias=True), (launcher,), _beyond_general)


RUNGS = (
    _rung("wgmma", HOPPER, takes_bias=False, refuses=_beyond_fast_path),
    _general_rung("wgmma_general", HOPPER),
    _rung("mma", AMPERE, takes_bias=False, refuses=_beyond_fast_path),
    _general_rung("mma_general", AMPERE),
    _rung("wmma", TURING, takes_bias=True, refuses=_beyond_tensor_cores),
    _rung("cuda_cores", TURING, takes_bias=True, refuses=lambda inputs: None),
)
_BY_NAME = {rung.name: rung for rung in RUNGS}


def rung_for(inputs: AttentionInputs, name: str | None = None) -> Rung[Kernel]:
    """The rung that runs. "wgmma" and "mma" hand what they cannot take to their general forms."""
    if name in ("wgmma", "mma") and _beyond_fast_path(inputs) and not _beyond_general(inputs):
        name += "_general"
    order = list(_BY_NAME)
    if name is None and has_few_rows(inputs, card_of(inputs.q.device)):
        order = ["mma_general", *order]
    elif name is None and gains_from_generality(inputs):
        order = ["wgmma_general", "wgmma", "mma_general", *order]
    return choose([_BY_NAME[each] for each in dict.fromkeys(order)], name, inputs.q.device, inputs)


def _follows_q(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> bool:
    """Whether the result takes q's layout. If not, it is contiguous."""
    return q.dim() == 4 and q.shape[:2] == batch_shape(q, k, v)


def _fake(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: object) -> torch.Tensor:
    return new_result(q, v.shape[-1]) if _follows_q(q, k, v) else attention_fake(q, k, v)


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
    lower_right: bool = False,
) -> Plan[torch.Tensor]:
    inputs = AttentionInputs.of(q, k, v, attn_mask, is_causal, scale, lower_right)
    kernel, factor = rung_for(inputs, rung).run, inputs.scale
    if isinstance(kernel, Kernel) and kernel.takes_as_given(q, k, v, attn_mask, lower_right):
        return kernel.plan(inputs, heads_are_inner(q))

    follows_q, shape = _follows_q(q, k, v), (*batch_shape(q, k, v), q.shape[-2], v.shape[-1])

    def plan(q: Any, k: Any, v: Any, mask: Any, *_: object) -> torch.Tensor:
        out = kernel(AttentionInputs.of(q, k, v, mask, is_causal, factor, lower_right))
        return out if follows_q else out.contiguous().view(shape)

    return plan
