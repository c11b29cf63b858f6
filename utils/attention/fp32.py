"""The Python side of the FP32 attention kernels in phases 2 to 4.

Strides, alignment, empty input and the limits of a grid are dealt with here, so that a kernel sees
only the dense matrices of `ladder/attention.cuh`.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from utils.attention import AttentionInputs
from utils.build.arguments import Argument
from utils.build.launcher import Launcher
from utils.operators.rungs import Rung, choose
from utils.operators.tensors import dense, new_output

GRID_LIMIT = 65_535  # of a grid's y and z

Attend = Callable[[AttentionInputs], torch.Tensor]


@dataclass(frozen=True)
class Piece:
    """As much of [B, H, Nq] as one launch takes. Of a dense tensor it is a contiguous part."""

    batches: slice
    heads: slice
    queries: slice

    def by_query(self, tensor: torch.Tensor) -> Argument:
        """This piece of a tensor with a row for each query, as `ladder::Matrices`."""
        return _matrices(tensor[self.batches, self.heads, self.queries])

    def by_key(self, tensor: torch.Tensor) -> Argument:
        return _matrices(tensor[self.batches, self.heads])

    def mask(self, bias: torch.Tensor | None, is_causal: bool) -> Argument:
        """As `ladder::Mask`."""
        part = None if bias is None else bias[self.batches, self.heads, self.queries]
        return part, is_causal, self.queries.start


def pieces(batch: int, heads: int, queries: int) -> Iterator[Piece]:
    """Nearly always there is just one."""
    head_step = GRID_LIMIT if queries <= GRID_LIMIT else 1
    batch_step = max(head_step // max(heads, 1), 1)
    cuts = _cut(batch, batch_step), _cut(heads, head_step), _cut(queries, GRID_LIMIT)
    return itertools.starmap(Piece, itertools.product(*cuts))


@dataclass(frozen=True)
class ThreeKernels:
    """Attention in three steps, which hand each other N x N matrices in global memory."""

    scores_launcher: Launcher
    softmax_launcher: Launcher
    values_launcher: Launcher

    def __call__(self, inputs: AttentionInputs) -> torch.Tensor:
        return self.values(self.softmax(self.scores(inputs)), inputs.v)

    def as_rung(self, name: str) -> Rung[Attend]:
        return Rung(name, self, (self.scores_launcher, self.softmax_launcher, self.values_launcher))

    def scores(self, inputs: AttentionInputs) -> torch.Tensor:
        """scale * q k^T with the mask applied, as [B, H, Nq, Nk]."""
        q, k, bias = dense(inputs.q), dense(inputs.k), inputs.bias()
        scores = new_output(inputs.scores_shape, q)
        for piece in pieces(*q.shape[:3]):
            self.scores_launcher(
                piece.by_query(q),
                piece.by_key(k),
                piece.mask(bias, inputs.is_causal),
                inputs.scale,
                piece.by_query(scores),
            )
        return scores

    def softmax(self, scores: torch.Tensor) -> torch.Tensor:
        """The softmax of each row of [B, H, Nq, Nk], and zeros for a row that is all -inf."""
        scores, weights = dense(scores), new_output(scores.shape, scores)
        for piece in pieces(*scores.shape[:3]):
            self.softmax_launcher(piece.by_query(scores), piece.by_query(weights))
        return weights

    def values(self, weights: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """[B, H, Nq, Nk] times [B, H, Nk, Dv]."""
        weights, v = dense(weights), dense(v)
        out = new_output((*weights.shape[:3], v.shape[3]), v)
        for piece in pieces(*weights.shape[:3]):
            self.values_launcher(piece.by_query(weights), piece.by_key(v), piece.by_query(out))
        return out


def run_fused(launcher: Launcher, inputs: AttentionInputs) -> torch.Tensor:
    """Attention by a launcher that takes q, k, v, mask, scale and out."""
    q, k, v, bias = dense(inputs.q), dense(inputs.k), dense(inputs.v), inputs.bias()
    out = new_output(inputs.output_shape, q)
    for piece in pieces(*q.shape[:3]):
        launcher(
            piece.by_query(q),
            piece.by_key(k),
            piece.by_key(v),
            piece.mask(bias, inputs.is_causal),
            inputs.scale,
            piece.by_query(out),
        )
    return out


def run_padded(attend: Attend, inputs: AttentionInputs, head_dim: int) -> torch.Tensor:
    """For a kernel with a fixed head size. Columns of zeros change no score and no output."""

    def padded(tensor: torch.Tensor) -> torch.Tensor:
        missing = head_dim - tensor.shape[-1]
        return torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor

    wide = dataclasses.replace(inputs, q=padded(inputs.q), k=padded(inputs.k), v=padded(inputs.v))
    out, value_dim = attend(wide), inputs.v.shape[-1]
    if value_dim == head_dim:
        return out
    return out[..., :value_dim].clone(memory_format=torch.contiguous_format)


def run_rung(
    rungs: Sequence[Rung[Attend]],
    name: str | None,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> torch.Tensor:
    """The body of a phase's `attention`, for arguments that have been checked."""
    inputs = AttentionInputs.of(q, k, v, mask, is_causal, scale)
    rung = choose(rungs, name, q.device, inputs)
    shape = (*q.shape[:-1], v.shape[-1])
    if 0 in inputs.scores_shape:
        return q.new_zeros(shape)
    return rung.run(inputs).view(shape)


def _cut(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def _matrices(tensor: torch.Tensor) -> Argument:
    batch, heads, rows, columns = tensor.shape
    return tensor, batch * heads, rows, columns
