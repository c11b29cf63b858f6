"""`linear_cross_entropy`: the output layer and the loss, a chunk of rows at a time.

A chunk's logits become their own gradient in place, and are multiplied back before the next chunk's
are made. A mean or a sum starts the backward pass with one number, so its gradients are taken in
the forward pass and scaled later. Otherwise the backward pass makes the logits again.
"""

from math import ceil
from typing import Any

import torch

from phase5_complete.backward import losses
from phase5_complete.backward.products import times, transposed_times
from phase5_complete.gemm.layout import as_matrix, padded
from phase5_complete.gemm.operators import linear, require_features, require_linear_layer
from utils.operators import Gradient, Plan, autocast, planned_operator
from utils.operators.gradients import needs_gradient
from utils.operators.tensors import FLOATS, dense, require_tensors

CLASS_MULTIPLE = 64  # so that every row of logits starts a line
FEW_CHUNKS, FEWEST_ROWS, MOST_CHUNK_BYTES = 4, 256, 2**29

Results = tuple[torch.Tensor, torch.Tensor, torch.Tensor]  # losses, dx, d_weight


def linear_cross_entropy(
    x: torch.Tensor,
    weight: torch.Tensor,
    target: torch.Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> torch.Tensor:
    """cross_entropy(linear(x, weight), target), with a quarter of the logits at a time, or less."""
    losses.require_reduction(reduction)
    each = _loss_of_rows(x, weight, target, ignore_index, reduction)
    return losses.in_result_dtype(losses.reduced(each, target, ignore_index, reduction), x)


def mean_loss(x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The same with the defaults, but always in FP32: BF16 has two or three digits."""
    return losses.reduced(_loss_of_rows(x, weight, target, -100, "mean"), target, -100, "mean")


def _loss_of_rows(
    x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor, ignore_index: int, reduction: str
) -> torch.Tensor:
    """Each row's loss in FP32, for a caller who will reduce them so."""
    # In FP16 the gradients would leave its range without the loss scale, which is not known yet.
    dtype = autocast.dtype_in_force((x,)) or getattr(x, "dtype", None)
    early = reduction != "none" and dtype != torch.float16 and needs_gradient((x, weight))
    ones = torch.ones((), device=x.device) if early else None
    return _losses(x, weight, target, ones, ignore_index)[0]


def _check(
    x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor, _: Any, ignore_index: int
) -> None:
    require_tensors(FLOATS, x=x, weight=weight)
    require_linear_layer("weight", weight, "bias", None, require_features(x))
    losses.require_targets(target, x, ignore_index)
    if len(weight) == 0:
        raise ValueError("weight must have at least one class.")


def _autocast(run: Any, dtype: torch.dtype, x: Any, weight: Any, *others: Any) -> Results:
    return run(autocast.cast(x, dtype), autocast.cast(weight, dtype), *others)


def _fake(x: Any, weight: Any, target: Any, d_losses: Any, _: int) -> Results:
    dx, d_weight = (each.new_empty(0 if d_losses is None else each.shape) for each in (x, weight))
    return x.new_empty(target.shape, dtype=torch.float32), dx, d_weight


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Results) -> None:
    x, weight, target, ones, ctx.ignore_index = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.is_early = ones is not None
    ctx.save_for_backward(*(output[1:] if ctx.is_early else (x, weight, target)))


def _backward(ctx: Any, d_losses: torch.Tensor | None, *_: None) -> tuple[torch.Tensor, ...]:
    if d_losses is None:
        return ()
    if not ctx.is_early:
        x, weight, target = ctx.saved_tensors
        return _losses(x, weight, target, d_losses, ctx.ignore_index)[1:]
    # All rows have the same factor. If every target is ignored it is infinite, and meets zeros.
    factor = d_losses.flatten()[:1].sum().nan_to_num(torch.nan, 0.0, 0.0)
    return tuple(gradient * factor.to(gradient.dtype) for gradient in ctx.saved_tensors)


@planned_operator(
    "phase5_complete::linear_cross_entropy",
    _fake,
    check=_check,
    autocast=_autocast,
    gradient=Gradient.first_order(_backward, _keep),
)
def _losses(
    x: torch.Tensor,
    weight: torch.Tensor,
    target: torch.Tensor,
    d_losses: torch.Tensor | None,
    ignore_index: int,
) -> Plan[Results]:
    """The rows' losses and, given those losses' gradients, the gradients of x and the weight."""
    count, (classes, width) = target.numel(), weight.shape
    pitch = ceil(classes / CLASS_MULTIPLE) * CLASS_MULTIPLE
    rows = min(ceil(count / FEW_CHUNKS), MOST_CHUNK_BYTES // (pitch * x.itemsize))
    rows = max(ceil(rows / FEWEST_ROWS), 1) * FEWEST_ROWS

    @torch.no_grad()
    def plan(x: Any, weight: Any, target: Any, d_losses: Any, _: int) -> Results:
        matrix, table = dense(as_matrix(x)), padded(weight, pitch, width)
        targets = losses.flat_targets(target, classes, ignore_index)
        each, totals = losses.new_losses(x, [count])
        factors = None if d_losses is None else d_losses.expand(target.shape).reshape(-1)
        parts, d_table = [], None
        for first in range(0, count, rows):
            chunk = slice(first, first + rows)
            logits = linear(matrix[chunk], table)
            gradient = (None, None) if factors is None else (logits, factors[chunk])
            sizes = len(logits), classes, pitch, ignore_index
            losses.CROSS_ENTROPY(
                logits, targets[chunk], each[chunk], totals[chunk], *gradient, *sizes
            )
            if factors is not None:
                parts.append(times(logits, table, None, 0))
                d_table = _accumulated(d_table, logits, matrix[chunk], count > FEW_CHUNKS * rows)
            del logits, gradient  # or they would still be there when the next chunk's are made
        if d_table is None:
            nothing = _fake(x, weight, target, d_losses, ignore_index)
            return each.view(target.shape), nothing[1], nothing[2].zero_()
        dx = torch.cat(parts).view(x.shape)
        return each.view(target.shape), dx, d_table[:classes].to(x.dtype)

    return plan


def _accumulated(
    total: torch.Tensor | None, d_logits: Any, x: Any, has_many_terms: bool
) -> torch.Tensor:
    """A few chunks are added in the product's epilogue. Many would round too often there."""
    if not has_many_terms:
        return transposed_times(d_logits, x, total)
    term = transposed_times(d_logits, x, None)
    return term.float() if total is None else total.add_(term)
