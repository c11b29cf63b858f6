"""The three backward kernels: which one takes a call, and how each is launched."""

from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import torch

from phase4_fused.gradients import BACKWARD as CUDA_CORES
from phase5_complete.attention_backward.heads import is_packed
from phase5_complete.flash_attention.kernel import heads_are_inner
from phase5_complete.flash_attention.operators import RUNGS
from utils.attention import AttentionInputs
from utils.attention.arguments import of_rank, unexpanded
from utils.attention.training import Results, run_passes
from utils.build.launcher import Extension, Launcher
from utils.build.variants import c_type
from utils.cards import AMPERE, HOPPER, card_of
from utils.operators import Plan
from utils.operators.rungs import is_written
from utils.operators.tensors import HALVES, new_output

HERE = Path(__file__).parent
MMA = Launcher(HERE / "backward_mma.cu", "attention_backward_mma")
WGMMA = Extension(HERE / "binding.cpp").launcher(
    "backward_wgmma.cu", "attention_backward_wgmma", capability=HOPPER
)
WITH_LEVELS = next(rung for rung in RUNGS if rung.name == "wgmma_general")

STEP_VALUES = 8192  # of dQ, in wgmma_passes.cuh


def suits_hopper(inputs: AttentionInputs, rung: str | None) -> bool:
    """Whether backward_wgmma.cu can follow the forward pass on `rung`."""
    device, mask = inputs.q.device, inputs.mask
    if rung not in ("wgmma", "wgmma_general") and (rung or not card_of(device).runs(HOPPER)):
        return False
    if mask is not None and (mask.dtype != torch.bool or unexpanded(mask).shape[1:3] != (1, 1)):
        return False
    fits = _head_size(inputs) <= 128 and 0 not in inputs.scores_shape
    return (
        fits
        and not WITH_LEVELS.why_not(device, inputs)
        and WITH_LEVELS.written
        and is_written(WGMMA)
    )


def on_hopper(inputs: AttentionInputs) -> Plan[list[torch.Tensor]]:
    """binding.cpp's operator for inputs like these, as the plan of `attention_backward`."""
    (batches, heads, queries, keys), head_size = inputs.scores_shape, _head_size(inputs)
    step_queries = STEP_VALUES // head_size
    steps = batches * heads * ceil(queries / step_queries)
    scratch, qkv = (steps * 2 * step_queries, steps * STEP_VALUES), (inputs.q, inputs.k, inputs.v)
    settings = inputs.scale, inputs.diagonal, *scratch, is_packed(*qkv), *map(heads_are_inner, qkv)
    launcher = WGMMA.specialized(c_type(inputs.q.dtype), head_size)
    native = launcher.operator("attention_backward", inputs.q.device)

    def launch(*arguments: Any) -> list[torch.Tensor]:
        d_out, q, k, v, mask, _seed, out, levels = arguments[:8]
        if mask is not None:
            mask = of_rank(mask, 4)[:, :1, :1].expand(-1, 1, 1, keys).contiguous()
        return native(d_out, q, k, v, mask, out, levels, *settings)

    return launch


def recompute(
    inputs: AttentionInputs,
    d_out: torch.Tensor | None,
    results: Results,
    seed: torch.Tensor | None,
    dropout_p: float,
    rung: str | None,
) -> None:
    """The passes that need nothing from the forward one. They give the same bits in every run."""
    q, mask = inputs.q, inputs.mask
    if rung != "cuda_cores" and _suits_tensor_cores(inputs):
        mask_type = c_type(torch.bool if mask is None else mask.dtype)
        launcher = MMA.specialized(c_type(q.dtype), mask_type, _head_size(inputs))
        return run_passes(launcher, inputs, d_out, results, seed, dropout_p)
    if q.dtype not in HALVES:
        return run_passes(CUDA_CORES, inputs, d_out, results, seed, dropout_p)

    if mask is not None and mask.dtype != torch.bool:
        mask = unexpanded(mask).float()
    wide = replace(inputs, q=q.float(), k=inputs.k.float(), v=inputs.v.float(), mask=mask)
    sums = Results(*(x if x is None else new_output(x.shape, x, torch.float32) for x in results))
    run_passes(CUDA_CORES, wide, d_out if d_out is None else d_out.float(), sums, seed, dropout_p)
    for result, exact in zip(results, sums, strict=True):
        if result is not None and exact is not None:
            result.copy_(exact)


def _suits_tensor_cores(inputs: AttentionInputs) -> bool:
    on_a_t4 = inputs.q.dtype == torch.float16 and _head_size(inputs) <= 128
    later = inputs.q.dtype in HALVES and card_of(inputs.q.device).runs(AMPERE)
    return (on_a_t4 or later) and is_written(MMA)


def _head_size(inputs: AttentionInputs) -> int:
    """The smallest that a kernel is built for, and that holds both q's and v's."""
    return next(
        size for size in (64, 128, 256) if size >= max(inputs.q.shape[3], inputs.v.shape[3])
    )
