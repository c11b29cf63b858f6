"""The gradients of `layer_norm`, `layer_norm_gelu` and `rms_norm`, which one kernel computes."""

from math import ceil
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

from phase5_complete.llama import rms_norm
from phase5_complete.norms import layer_norm
from utils.build.launcher import Extension
from utils.build.variants import c_type
from utils.cards import card_of
from utils.operators import Gradient, Plan, planned_operator
from utils.operators.gradients import needs_gradient, refuse_a_second_derivative
from utils.operators.tensors import VECTOR_BYTES

NORM_BACKWARD = Extension(Path(__file__).with_name("binding.cpp")).launcher("norm_backward.cu")
WARP, USUAL_WARPS, MOST_WARPS, WIDEST = 32, 4, 16, 2**17
USUAL_PACKS = 4  # of a row, for each thread: as many as its registers hold
MOST_RESIDENT = 8  # blocks on a multiprocessor

Pair = tuple[torch.Tensor, torch.Tensor]
Gradients = tuple[torch.Tensor | None, ...]


def _fake(dy: torch.Tensor, *others: object) -> Pair:
    return dy.new_empty(dy.shape), dy.new_empty((2, dy.shape[-1]))


@planned_operator("phase5_complete::norm_backward", _fake)
def norm_backward(
    dy: torch.Tensor,
    x: torch.Tensor,
    residual: torch.Tensor | None,
    weight: torch.Tensor | None,
    bias: torch.Tensor | None,
    d_skip: torch.Tensor | None,
    eps: float,
    centres: bool,
    activation: int,
) -> Plan[Pair]:
    """dx + d_skip, and the gradients of the weight and the bias as [2, width]."""
    count, width, pack = x.shape[:-1].numel(), x.shape[-1], VECTOR_BYTES // x.itemsize
    if x.numel() == 0:
        return lambda dy, *_: (dy.new_empty(dy.shape), dy.new_zeros((2, width)))
    if width > WIDEST:
        raise ValueError(f"A norm's backward pass takes widths up to {WIDEST}, not {width}.")
    packs, padding = ceil(width / pack), -width % pack
    team_warps = min(ceil(packs / (USUAL_PACKS * WARP)), MOST_WARPS)
    sizes = ceil(packs / (team_warps * WARP)), team_warps, max(USUAL_WARPS // team_warps, 1)
    flags = map(int, (residual is not None, activation > 0, d_skip is not None))
    launcher = NORM_BACKWARD.specialized(c_type(x.dtype), *sizes, *flags)
    native = launcher.operator("norm_backward", x.device)
    most_blocks = min(MOST_RESIDENT * card_of(x.device).multiprocessors, count)
    settings = float(eps), centres, activation, width, most_blocks

    def plan(
        dy: Any, x: Any, residual: Any, weight: Any, bias: Any, d_skip: Any, *_: object
    ) -> Pair:
        weight = x.new_ones(width) if weight is None else weight
        bias = x.new_zeros(width) if activation and bias is None else bias
        inputs = dy, x, residual, weight, bias, d_skip
        if not padding:
            return native(*inputs, *settings)
        padded = (each if each is None else F.pad(each, (0, padding)) for each in inputs)
        return tuple(result[..., :width].clone() for result in native(*padded, *settings))

    return plan


def _keep_layer_norm(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, weight, bias, ctx.eps, residual, ctx.activation, _ = inputs
    ctx.save_for_backward(x, residual, weight, bias)


def _layer_norm(ctx: Any, dy: torch.Tensor) -> Gradients:
    x, residual, weight, bias = ctx.saved_tensors
    dx, (d_weight, d_bias) = norm_backward(
        dy, x, residual, weight, bias, None, ctx.eps, True, ctx.activation
    )
    return dx, d_weight, d_bias, None, dx


def _keep_rms_norm(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    x, weight, ctx.eps, residual = inputs
    ctx.save_for_backward(x, residual, weight)


def _rms_norm(ctx: Any, dy: torch.Tensor) -> Gradients:
    x, residual, weight = ctx.saved_tensors
    dx, (d_weight, _) = norm_backward(dy, x, residual, weight, None, None, ctx.eps, False, 0)
    return dx, d_weight, None, dx


LAYER_NORM = Gradient.first_order(_layer_norm, _keep_layer_norm)
RMS_NORM = Gradient.first_order(_rms_norm, _keep_rms_norm)


def skip_and_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, eps: float
) -> Pair:
    """x, for a skip connection, and its LayerNorm; or with no bias, its RMSNorm.

    autograd would add the two gradients of x in a kernel of its own. This way the norm's does it.
    """
    if needs_gradient((x,)) and not torch.is_autocast_enabled(x.device.type):
        return _SkipAndNorm.apply(x, weight, bias, eps)
    return x, _normalised(x, weight, bias, eps)


def _normalised(x: torch.Tensor, weight: Any, bias: Any, eps: float) -> torch.Tensor:
    return rms_norm(x, weight, eps) if bias is None else layer_norm(x, weight, bias, eps)


class _SkipAndNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: Any, bias: Any, eps: float) -> Pair:
        ctx.save_for_backward(x, weight)
        ctx.eps, ctx.centres = eps, bias is not None
        return x.view_as(x), _normalised(x, weight, bias, eps)

    @staticmethod
    def backward(ctx: Any, d_skip: torch.Tensor, dy: torch.Tensor) -> Gradients:
        refuse_a_second_derivative()
        x, weight = ctx.saved_tensors
        dx, (d_weight, d_bias) = norm_backward(
            dy, x, None, weight, None, d_skip, ctx.eps, ctx.centres, 0
        )
        return dx, d_weight, d_bias if ctx.centres else None, None
