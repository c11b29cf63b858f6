"""The arguments of `attention`, checked and brought into one form for every phase's kernels."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from utils.operators.tensors import dtype_name, require_tensors

MAX_HEAD_DIM = 256


@dataclass(frozen=True)
class AttentionInputs:
    q: torch.Tensor  # [B, H, Nq, D]
    k: torch.Tensor  # [B, Hkv, Nk, D]
    v: torch.Tensor  # [B, Hkv, Nk, Dv]
    mask: torch.Tensor | None  # bool or additive, with four dimensions, not yet broadcast
    is_causal: bool
    scale: float
    lower_right: bool = False  # causal, with the last query on the last key; then there is no mask

    @staticmethod
    def of(
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        mask: torch.Tensor | None,
        is_causal: bool,
        scale: float | None,
        lower_right: bool = False,
    ) -> "AttentionInputs":
        """Checked arguments of any rank, as views with four dimensions where views will do."""
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else float(scale)
        if q.dim() == k.dim() == v.dim() == 3 and len(q) == len(k) == len(v):
            q, k, v = q[:, None], k[:, None], v[:, None]
            mask = None if mask is None else of_rank(mask, 3)[:, None]
        if not is_plain(q, k, v):
            q, k, v, mask = _broadcast(q, k, v, mask)
        mask = None if mask is None else of_rank(mask, 4)
        return AttentionInputs(q, k, v, mask, is_causal, scale, lower_right)

    @property
    def scores_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.k.shape[2])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.v.shape[3])

    @property
    def diagonal(self) -> int:
        """Query i sees no key past i + diagonal."""
        _, _, queries, keys = self.scores_shape
        return 0 if self.is_causal else keys - queries if self.lower_right else keys

    def bias(self) -> torch.Tensor | None:
        """The mask as FP32 to add to the scores, -inf where blocked: a view of [B, H, Nq, Nk]."""
        mask = lower_right_mask(self.q, self.k) if self.lower_right else self.mask
        if mask is None:
            return None
        mask = unexpanded(mask)
        if mask.dtype == torch.bool:
            mask = torch.where(mask, 0.0, -math.inf)
        return mask.float().expand(self.scores_shape)


def is_plain(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> bool:
    """Whether checked arguments have the form of `AttentionInputs` already."""
    if not q.dim() == k.dim() == v.dim() == 4:
        return False
    return q.shape[0] == k.shape[0] and k.shape[:2] == v.shape[:2] and q.shape[1] >= k.shape[1] > 0


def batch_shape(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, enable_gqa: bool = True
) -> tuple[int, ...]:
    """The result's dimensions before the last two. The last of them counts heads."""
    batch: list[int] = []
    for sizes in itertools.zip_longest(*(x.shape[:-2][::-1] for x in (q, k, v)), fillvalue=1):
        size = sizes[0]
        for name, other in (("k", sizes[1]), ("v", sizes[2])):
            is_heads = not batch
            if other in (1, size) or (is_heads and enable_gqa and other and size % other == 0):
                continue
            if size != 1:
                raise ValueError(_why_no_broadcast(name, k if name == "k" else v, q, is_heads))
            size = other
        batch.insert(0, size)
    return tuple(batch)


def result_shape(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> tuple[int, ...]:
    return (*batch_shape(q, k, v), q.shape[-2], v.shape[-1])


def attention_fake(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: object
) -> torch.Tensor:
    return q.new_empty(result_shape(q, k, v))


def plain_options(
    q: torch.Tensor, k: torch.Tensor, attn_mask: Any, dropout_p: float, is_causal: Any, scale: Any
) -> tuple[torch.Tensor | None, bool, float | None]:
    """SDPA's options as an operator takes them: the mask, is_causal and the scale."""
    if dropout_p != 0:
        raise NotImplementedError(
            f"dropout_p is {dropout_p}, but this phase has no dropout. "
            "Pass 0.0, as a model in eval() mode does, or use phase1_baseline.attention."
        )
    if attn_mask is not None and is_causal_bias(attn_mask):
        attn_mask, is_causal = resolve_causal_bias(attn_mask, is_causal, q, k)
    return attn_mask, bool(is_causal), None if scale is None else float(scale)


def is_causal_bias(mask: object) -> bool:
    return type(mask).__name__ == "CausalBias"  # importing the class would take seconds


def is_lower_right(bias: Any, is_causal: bool, q: torch.Tensor, k: torch.Tensor) -> bool:
    """Whether this is a `causal_lower_right` that differs from both is_causal and no mask."""
    if not is_causal_bias(bias):
        return False
    queries, keys = q.shape[-2], k.shape[-2]
    if is_causal:
        raise ValueError("attn_mask is a CausalBias, so is_causal must be False.")
    if (bias.seq_len_q, bias.seq_len_kv) != (queries, keys):
        raise ValueError(
            f"attn_mask is a CausalBias for {bias.seq_len_q} queries and {bias.seq_len_kv} keys, "
            f"but there are {queries} and {keys}."
        )
    return bias.variant.name == "LOWER_RIGHT" and queries not in (1, keys)


def resolve_causal_bias(
    bias: Any, is_causal: bool, q: torch.Tensor, k: torch.Tensor
) -> tuple[torch.Tensor | None, bool]:
    """The mask and is_causal that stand for `causal_upper_left` or `causal_lower_right`."""
    if is_lower_right(bias, is_causal, q, k):
        return lower_right_mask(q, k), False
    return None, bias.variant.name == "UPPER_LEFT" or q.shape[-2] > 1


def lower_right_mask(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    return torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)


def check_for(dtypes: Sequence[torch.dtype]) -> Callable[..., None]:
    """The check of a phase's attention operator."""

    def check(q: Any, k: Any, v: Any, attn_mask: Any, *options: Any) -> None:
        enable_gqa = options[3]  # after is_causal, the scale and the rung
        require_attention_arguments(dtypes, q, k, v, attn_mask, enable_gqa)

    return check


def require_attention_arguments(
    dtypes: Sequence[torch.dtype],
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    enable_gqa: bool = False,
) -> None:
    require_tensors(dtypes, q=q, k=k, v=v)
    for name, tensor in (("q", q), ("k", k), ("v", v)):
        if tensor is None:
            raise TypeError(f"{name} must be a tensor, not None.")
        if tensor.dim() < 2:
            raise ValueError(f"{name} must be [..., N, D], not {list(tensor.shape)}.")
    if k.shape[-1] != q.shape[-1]:
        raise ValueError(f"k has head size {k.shape[-1]}, but q has {q.shape[-1]}.")
    if v.shape[-2] != k.shape[-2]:
        raise ValueError(
            f"v must have a row for each key: v is {list(v.shape)}, k {list(k.shape)}."
        )
    for name, tensor in (("q", q), ("v", v)):
        if not 1 <= tensor.shape[-1] <= MAX_HEAD_DIM:
            raise ValueError(
                f"{name} has head size {tensor.shape[-1]}; the kernels take 1 to {MAX_HEAD_DIM}."
            )
    batch = batch_shape(q, k, v, enable_gqa)
    if attn_mask is not None:
        require_mask(attn_mask, q, (*batch, q.shape[-2], k.shape[-2]))


def require_mask(mask: torch.Tensor, q: torch.Tensor, scores_shape: tuple[int, ...]) -> None:
    if not isinstance(mask, torch.Tensor):
        raise TypeError(f"attn_mask must be a tensor, not {type(mask).__name__}.")
    if mask.dtype not in (torch.bool, torch.float32, q.dtype):
        raise TypeError(f"attn_mask must be bool or of q's dtype, not {dtype_name(mask.dtype)}.")
    if mask.device != q.device:
        raise ValueError(f"attn_mask is on {mask.device}, but q on {q.device}.")
    sizes = zip(reversed(mask.shape), reversed(scores_shape), strict=False)
    if mask.dim() > len(scores_shape) or any(have not in (1, want) for have, want in sizes):
        raise ValueError(
            f"attn_mask is {list(mask.shape)}, which does not broadcast to {list(scores_shape)}."
        )


def _why_no_broadcast(name: str, tensor: torch.Tensor, q: torch.Tensor, is_heads: bool) -> str:
    if is_heads and min(q.dim(), tensor.dim()) > 3:
        return (
            f"{name} has {tensor.shape[-3]} heads, but q has {q.shape[-3]}. They may differ only "
            f"with enable_gqa=True, and then q's must be a multiple of {name}'s."
        )
    return f"{name} is {list(tensor.shape)}, but q is {list(q.shape)}: they do not broadcast."


def _broadcast(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None) -> Any:
    """Merges the dimensions before the heads into one. Shared heads of k and v stay shared."""
    batch = [1, 1, *batch_shape(q, k, v)]
    outer, heads = batch[:-1], batch[-1]

    def merged(x: torch.Tensor) -> torch.Tensor:
        x = of_rank(x, len(outer) + 3)
        return x.expand(*outer, -1, -1, -1).flatten(0, -4)

    q, k, v = merged(q).expand(-1, heads, -1, -1), merged(k), merged(v)
    if k.shape[1] != v.shape[1]:
        k, v = (with_heads(x, heads) for x in (k, v))
    return q, k, v, None if mask is None else merged(unexpanded(mask))


def with_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    """k or v, [..., Hkv, N, D], with each head repeated for its group of query heads."""
    return x if x.shape[-3] >= heads else x.repeat_interleave(heads // x.shape[-3], dim=-3)


def of_rank(x: torch.Tensor, rank: int) -> torch.Tensor:
    return x if x.dim() == rank else x[(None,) * (rank - x.dim())]


def unexpanded(x: torch.Tensor) -> torch.Tensor:
    return x[tuple(slice(None if step else 1) for step in x.stride())]
