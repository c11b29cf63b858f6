"""Token and position embeddings, looked up and added in one kernel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from phase5_complete.backward.elementwise import column_sums
from phase5_complete.backward.embedding import embedding_backward
from utils.build.launcher import Extension
from utils.operators import Gradient, Plan, planned_operator
from utils.operators.tensors import FLOATS, new_output, require_tensors

_EMBEDDING = Extension(Path(__file__).with_name("binding.cpp")).launcher("embedding.cu")


def embed(ids: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """tokens[ids] + positions[:N], as [B, N, width], for ids [B, N].

    An id outside the vocabulary gives a row of NaN. Raising an error instead would make the host
    wait for the GPU in every call.
    """
    return _embed(ids, tokens, positions)


def embedding_into(device: torch.device) -> Callable[..., None]:
    """The bare operator: it takes int64 ids, both tables and the result, and checks nothing."""
    return _EMBEDDING.operator("embed", device)


def _check(ids: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor) -> None:
    require_tensors((torch.int64, torch.int32), ids=ids)
    require_tensors(FLOATS, tokens=tokens, positions=positions)
    if ids.device != tokens.device:
        raise ValueError(f"ids is on {ids.device}, but the embeddings are on {tokens.device}.")
    if ids.dim() != 2:
        raise ValueError(f"ids must be [batch, length], not {list(ids.shape)}.")
    if tokens.dim() != 2 or positions.shape[1:] != tokens.shape[1:]:
        raise ValueError(
            "tokens and positions must be tables of one width, "
            f"not {list(tokens.shape)} and {list(positions.shape)}."
        )
    if ids.shape[1] > len(positions):
        raise ValueError(f"ids has length {ids.shape[1]}, but positions only {len(positions)}.")


def _fake(ids: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    return tokens.new_empty((*ids.shape, tokens.shape[1]))


def _keep(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ids, tokens, positions = inputs
    ctx.save_for_backward(ids)
    ctx.vocabulary, ctx.places = len(tokens), len(positions)


def _backward(ctx: Any, dx: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    _, length, width = dx.shape
    d_used = column_sums(dx.flatten(1)).view(length, width)
    d_positions = torch.nn.functional.pad(d_used, (0, 0, 0, ctx.places - length))
    return None, embedding_backward(dx, ctx.saved_tensors[0], ctx.vocabulary), d_positions


@planned_operator(
    "final::embed", _fake, check=_check, gradient=Gradient.first_order(_backward, _keep)
)
def _embed(ids: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor) -> Plan[torch.Tensor]:
    native, shape = embedding_into(tokens.device), (*ids.shape, tokens.shape[1])

    def plan(ids: torch.Tensor, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        x = new_output(shape, tokens)
        if x.numel() > 0:
            native(ids.long(), tokens, positions, x)
        return x

    return plan
