"""`attention`, when it has dropout or must have gradients. The arguments are in plain form."""

from collections.abc import Hashable
from typing import Any

import torch

from phase5_complete.attention_backward import rungs
from phase5_complete.attention_backward.heads import views_of
from phase5_complete.flash_attention.kernel import heads_are_inner, new_result
from phase5_complete.flash_attention.operators import rung_for
from utils.attention import AttentionInputs
from utils.attention.arguments import check_for
from utils.attention.training import Results, in_plain_form, refuse_the_masks_gradient
from utils.cards import card_setting
from utils.operators import Gradient, Plan, autocast, planned_operator
from utils.operators.tensors import FLOATS, new_output, require_number

Kept = tuple[torch.Tensor, torch.Tensor]  # the result, and its levels if Hopper's backward follows


def attention_for_training(
    arguments: tuple[Any, Any, Any, Any],
    is_causal: bool,
    scale: float | None,
    rung: str | None,
    enable_gqa: bool,
    lower_right: bool,
    dropout_p: float,
) -> torch.Tensor:
    require_number("dropout_p", dropout_p)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be from 0 to 1, not {dropout_p}.")

    def attend(q: Any, k: Any, v: Any, mask: Any, scale: float | None) -> torch.Tensor:
        # From PyTorch's generator, so that manual_seed, checkpointing and CUDA graphs all work.
        seed = torch.randint(2**62, (1,), device=q.device) if dropout_p else None
        options = is_causal, scale, rung, enable_gqa, lower_right, float(dropout_p)
        return _attention(q, k, v, mask, *options, seed)[0]

    return in_plain_form(attend, FLOATS, arguments, scale, enable_gqa)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Kept) -> None:
    q, k, v, mask, is_causal, scale, rung, _, lower_right, dropout_p, seed = inputs
    out, levels = output
    ctx.mark_non_differentiable(levels)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(q, k, v, mask, seed, out if levels.numel() else None, levels)
    ctx.options = is_causal, scale, rung, lower_right, dropout_p


def _backward(ctx: Any, d_out: torch.Tensor | None, _: None) -> tuple[torch.Tensor, ...]:
    refuse_the_masks_gradient(ctx.needs_input_grad[3])
    if d_out is None:
        return ()
    q, k, v, mask, seed, out, levels = ctx.saved_tensors
    if torch.are_deterministic_algorithms_enabled():  # Hopper's kernel adds to dQ in any order
        out = None
    dq, dk, dv = _new_gradients(q, k, v)
    _fill_gradients(dq, dk, dv, d_out, q, k, v, mask, seed, out, levels, *ctx.options)
    return dq, dk, dv


def _new_gradients(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """If q, k and v lie side by side, as one projection's do, so do these. See `split_heads`."""
    if q.is_contiguous() and k.is_contiguous() and v.is_contiguous():  # the quickest case
        return torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)
    heads, (batches, _, length, size) = [x.shape[1] for x in (q, k, v)], q.shape
    is_packed = all(
        x.shape[2:] == (length, size) and x.stride()[1:] == (size, sum(heads) * size, 1)
        for x in (q, k, v)
    )
    if not is_packed:
        return tuple(new_result(x, x.shape[3]) for x in (q, k, v))
    return views_of(new_output((batches, length, sum(heads), size), q), heads)


def _fake(q: Any, k: Any, v: Any, mask: Any, *options: Any) -> Kept:
    is_causal, scale, rung, _, lower_right, dropout_p, _ = options
    inputs = AttentionInputs.of(q, k, v, mask, is_causal, scale, lower_right)
    has_levels = not dropout_p and rungs.suits_hopper(inputs, rung)
    levels = q.new_empty(q.shape[:3] if has_levels else (0,), dtype=torch.float32)
    return new_result(q, v.shape[3]), levels


@planned_operator(
    "phase5_complete::attention_for_training",
    _fake,
    check=check_for(FLOATS),
    autocast=autocast.in_lower_precision,
    gradient=Gradient.first_order(_backward, _keep),
)
def _attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
    rung: str | None,
    enable_gqa: bool,
    lower_right: bool,
    dropout_p: float,
    seed: torch.Tensor | None,
) -> Plan[Kept]:
    def inputs_of(q: Any, k: Any, v: Any, mask: Any, *_: object) -> AttentionInputs:
        return AttentionInputs.of(q, k, v, mask, is_causal, scale, lower_right)

    inputs = inputs_of(q, k, v, attn_mask)
    kernel, no_levels = rung_for(inputs, rung).run, (0,)

    def with_dropout(*arguments: Any) -> Kept:
        inputs = inputs_of(*arguments)
        out = new_result(inputs.q, inputs.v.shape[3])
        rungs.recompute(inputs, None, Results(out), arguments[-1], dropout_p, rung)
        return out, new_output(no_levels, out, torch.float32)

    if dropout_p and 0 not in inputs.scores_shape:
        return with_dropout
    if not rungs.suits_hopper(inputs, rung):
        return lambda *arguments: (
            kernel(inputs_of(*arguments)),
            new_output(no_levels, arguments[0], torch.float32),
        )

    general = rungs.WITH_LEVELS.run
    own_mask = general.own_mask(inputs)
    forward: Any = general.plan(inputs_of(q, k, v, own_mask), heads_are_inner(q))

    def with_levels(q: Any, k: Any, v: Any, mask: Any, *_: object) -> Kept:
        mask = None if mask is None else general.own_mask(inputs_of(q, k, v, mask))
        levels = new_output(q.shape[:3], q, torch.float32)
        return forward(q, k, v, mask, levels=levels), levels

    return with_levels


def _backward_signature(arguments: tuple[Any, ...]) -> Hashable:
    """The plan looks at no strides, and nine tensors' would take longer than the launch."""
    q, k, v = arguments[4:7]
    types = map(type, arguments[3:11])  # which tell a subclass, and whether there is an `out`
    modes = card_setting(), torch.is_grad_enabled()
    return modes, *types, q.dtype, q.device, q.shape, k.shape, v.shape, arguments[11:]


@planned_operator(
    "phase5_complete::attention_backward",
    lambda *arguments: None,
    mutates=("dq", "dk", "dv"),
    signature=_backward_signature,
)
def _fill_gradients(
    dq: torch.Tensor,
    dk: torch.Tensor,
    dv: torch.Tensor,
    d_out: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    seed: torch.Tensor | None,
    out: torch.Tensor | None,
    levels: torch.Tensor,
    is_causal: bool,
    scale: float | None,
    rung: str | None,
    lower_right: bool,
    dropout_p: float,
) -> Plan[None]:
    def inputs_of(q: Any, k: Any, v: Any, mask: Any) -> AttentionInputs:
        return AttentionInputs.of(q, k, v, mask, is_causal, scale, lower_right)

    def with_zeros(dq: Any, dk: Any, dv: Any, *_: object) -> None:
        for gradient in (dq, dk, dv):
            gradient.zero_()

    def recomputed(*arguments: Any) -> None:
        dq, dk, dv, d_out, q, k, v, mask, seed, *_ = arguments
        results = Results(None, dq, dk, dv)
        rungs.recompute(inputs_of(q, k, v, mask), d_out, results, seed, dropout_p, rung)

    inputs = inputs_of(q, k, v, attn_mask)
    if 0 in inputs.scores_shape:
        return with_zeros
    return recomputed if out is None else rungs.on_hopper(inputs)
