"""`attention`, when it has dropout or must have gradients. The arguments are in plain form."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch

from phase5_complete.attention_backward import rungs
from phase5_complete.attention_backward.heads import new_gradients, unpacked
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


def _backward(ctx: Any, d_out: torch.Tensor | None, _: None) -> Sequence[torch.Tensor]:
    refuse_the_masks_gradient(ctx.needs_input_grad[3])
    if d_out is None:
        return ()
    q, k, v, mask, seed, out, levels = ctx.saved_tensors
    if torch.are_deterministic_algorithms_enabled():  # Hopper's kernel adds to dQ in any order
        out = None
    return unpacked(_gradients(d_out, q, k, v, mask, seed, out, levels, *ctx.options), q, k, v)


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
    """All that the plan looks at. The whole signature would take as long as the launch."""
    q, k, v = arguments[1:4]
    types = map(type, arguments[:8])  # which tell a subclass, and whether there is an `out`
    modes = card_setting(), torch.is_grad_enabled()
    layouts = q.shape, k.shape, v.shape, q.stride(), k.stride(), v.stride()
    return modes, *types, q.dtype, q.device, layouts, arguments[8:]


@planned_operator(
    "phase5_complete::attention_backward",
    lambda d_out, q, k, v, *options: new_gradients(q, k, v),
    signature=_backward_signature,
)
def _gradients(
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
) -> Plan[list[torch.Tensor]]:
    def inputs_of(q: Any, k: Any, v: Any, mask: Any) -> AttentionInputs:
        return AttentionInputs.of(q, k, v, mask, is_causal, scale, lower_right)

    def recomputed(
        d_out: Any, q: Any, k: Any, v: Any, mask: Any, seed: Any, *_: object
    ) -> list[torch.Tensor]:
        gradients = new_gradients(q, k, v)
        results = Results(None, *unpacked(gradients, q, k, v))
        rungs.recompute(inputs_of(q, k, v, mask), d_out, results, seed, dropout_p, rung)
        return gradients

    inputs = inputs_of(q, k, v, attn_mask)
    if 0 in inputs.scores_shape:
        return lambda d_out, q, k, v, *_: [x.zero_() for x in new_gradients(q, k, v)]
    return recomputed if out is None else rungs.on_hopper(inputs)
