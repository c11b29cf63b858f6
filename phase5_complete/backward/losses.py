"""`cross_entropy`: the kernel gives each row's loss, and PyTorch averages those few numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from utils import emulator
from utils.build.launcher import Launcher
from utils.operators import Gradient, Plan, autocast, planned_operator
from utils.operators.tensors import FLOATS, dense, new_output, require_shape, require_tensors

CROSS_ENTROPY = Launcher(Path(__file__).with_name("cross_entropy.cu"))
REDUCTIONS = ("mean", "sum", "none")

Losses = tuple[torch.Tensor, torch.Tensor]  # each row's loss, and its totals for the backward pass


def cross_entropy(
    logits: torch.Tensor, target: torch.Tensor, *, ignore_index: int = -100, reduction: str = "mean"
) -> torch.Tensor:
    """-log softmax(logits)[target], for logits [..., classes] and integer targets [...].

    The mean is over the targets that are not `ignore_index`. On a GPU, a target that is no class
    gives NaN: raising an error instead would make the host wait for the card in every call.
    """
    require_reduction(reduction)
    losses, _ = _losses(logits, target, ignore_index)
    return in_result_dtype(reduced(losses, target, ignore_index, reduction), logits)


def require_reduction(reduction: str) -> None:
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


def reduced(
    losses: torch.Tensor, target: torch.Tensor, ignore_index: int, reduction: str
) -> torch.Tensor:
    if reduction == "none":
        return losses
    return losses.sum() / (target != ignore_index).sum() if reduction == "mean" else losses.sum()


def in_result_dtype(loss: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """As PyTorch's: FP32 under autocast, and else the input's."""
    return loss if autocast.dtype_in_force((like,)) else loss.to(like.dtype)


def require_targets(target: torch.Tensor, rows: torch.Tensor, ignore_index: int) -> None:
    """One for each row of `rows`."""
    require_tensors((torch.int64, torch.int32), target=target)
    if rows.dim() == 0:
        raise ValueError("The loss takes rows, not a scalar.")
    require_shape("target", target, rows.shape[:-1])
    if target.device != rows.device:
        raise ValueError(
            f"target is on {target.device}, but the other inputs are on {rows.device}."
        )
    if isinstance(ignore_index, bool) or not isinstance(ignore_index, int):
        raise TypeError(f"ignore_index must be an integer, not {type(ignore_index).__name__}.")


def flat_targets(target: torch.Tensor, classes: int, ignore_index: int) -> torch.Tensor:
    flat = dense(target.long()).view(-1)
    if flat.is_cpu and not emulator.is_sampling():
        unknown = flat[((flat < 0) | (flat >= classes)) & (flat != ignore_index)]
        if len(unknown) > 0:
            raise IndexError(f"target holds {unknown[0]}, which is none of the {classes} classes.")
    return flat


def _check(logits: torch.Tensor, target: torch.Tensor, ignore_index: int) -> None:
    require_tensors(FLOATS, logits=logits)
    require_targets(target, logits, ignore_index)
    if logits.shape[-1] == 0:
        raise ValueError("logits must have at least one class.")


def _launch(
    logits: Any, target: Any, ignore_index: int, results: tuple[Any, ...], d_losses: Any
) -> None:
    """The results are the losses, the totals and the gradient."""
    if rows := target.numel():
        classes = logits.shape[-1]
        inputs = dense(logits).view(-1), flat_targets(target, classes, ignore_index)
        flat = (x if x is None else x.view(-1) for x in results)
        CROSS_ENTROPY(*inputs, *flat, d_losses, rows, classes, classes, ignore_index)


@planned_operator("phase5_complete::cross_entropy_backward")
def _d_logits(
    logits: torch.Tensor,
    target: torch.Tensor,
    totals: torch.Tensor,
    d_losses: torch.Tensor,
    ignore_index: int,
) -> Plan[torch.Tensor]:
    def plan(logits: Any, target: Any, totals: Any, d_losses: Any, _: int) -> torch.Tensor:
        d_logits = new_output(logits.shape, logits)
        _launch(logits, target, ignore_index, (None, totals, d_logits), d_losses.reshape(-1))
        return d_logits

    return plan


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Losses) -> None:
    logits, target, ctx.ignore_index = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(logits, target, output[1])


def _backward(ctx: Any, d_losses: torch.Tensor | None, _: None) -> tuple[torch.Tensor, ...]:
    if d_losses is None:
        return ()
    logits, target, totals = ctx.saved_tensors
    return (_d_logits(logits, target, totals, d_losses, ctx.ignore_index),)


def new_losses(logits: torch.Tensor, rows: Sequence[int]) -> Losses:
    return new_output(rows, logits, torch.float32), new_output((*rows, 2), logits, torch.float32)


def _fake(logits: torch.Tensor, target: torch.Tensor, _: int) -> Losses:
    losses = logits.new_empty(target.shape, dtype=torch.float32)
    return losses, losses.new_empty((*target.shape, 2))


@planned_operator(
    "phase5_complete::cross_entropy",
    _fake,
    check=_check,
    gradient=Gradient.first_order(_backward, _keep),
)
def _losses(logits: torch.Tensor, target: torch.Tensor, ignore_index: int) -> Plan[Losses]:
    def plan(logits: Any, target: Any, _: int) -> Losses:
        results = new_losses(logits, target.shape)
        _launch(logits, target, ignore_index, (*results, None), None)
        return results

    return plan
