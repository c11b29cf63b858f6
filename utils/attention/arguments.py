"""The arguments of `attention`, checked and brought into one form for every phase's kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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

    @staticmethod
    def of(
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        mask: torch.Tensor | None,
        is_causal: bool,
        scale: float | None,
    ) -> "AttentionInputs":
        """Views of checked arguments with a head dimension, which [B, N, D] inputs lack."""
        if mask is not None:
            mask = mask[(None,) * (q.dim() - mask.dim())]
        if q.dim() == 3:
            q, k, v = q[:, None], k[:, None], v[:, None]
            mask = None if mask is None else mask[:, None]
        scale = 1 / math.sqrt(q.shape[-1]) if scale is None else float(scale)
        return AttentionInputs(q, k, v, mask, is_causal, scale)

    @property
    def scores_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.k.shape[2])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*self.q.shape[:3], self.v.shape[3])

    def bias(self) -> torch.Tensor | None:
        """The mask as FP32 to add to the scores, -inf where blocked: a view of [B, H, Nq, Nk]."""
        if self.mask is None:
            return None
        mask = self.mask[tuple(slice(None if step else 1) for step in self.mask.stride())]
        if mask.dtype == torch.bool:
            mask = torch.where(mask, 0.0, -math.inf)
        return mask.float().expand(self.scores_shape)


def attention_fake(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *options: object
) -> torch.Tensor:
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


def require_attention_arguments(
    dtypes: Sequence[torch.dtype],
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    attn_mask: torch.Tensor | None,
    enable_gqa: bool = False,
) -> None:
    require_tensors(dtypes, q=q, k=k, v=v)
    if q.dim() not in (3, 4):
        raise ValueError(f"q must be [B, H, N, D] or [B, N, D], not {list(q.shape)}.")
    for name, tensor in (("k", k), ("v", v)):
        if tensor is None:
            raise TypeError(f"{name} must be a tensor, not None.")
        if tensor.dim() != q.dim() or tensor.shape[0] != q.shape[0]:
            raise ValueError(f"{name} is {list(tensor.shape)}, but q is {list(q.shape)}.")
    if k.shape[-1] != q.shape[-1]:
        raise ValueError(f"k has head size {k.shape[-1]}, but q has {q.shape[-1]}.")
    if v.shape[:-1] != k.shape[:-1]:
        raise ValueError(
            f"v must have a row for each key: v is {list(v.shape)}, k {list(k.shape)}."
        )
    for name, tensor in (("q", q), ("v", v)):
        if not 1 <= tensor.shape[-1] <= MAX_HEAD_DIM:
            raise ValueError(
                f"{name} has head size {tensor.shape[-1]}; the kernels take 1 to {MAX_HEAD_DIM}."
            )
    if q.dim() == 4 and k.shape[1] != q.shape[1]:
        grouped = k.shape[1] > 0 and q.shape[1] % k.shape[1] == 0
        if not (enable_gqa and grouped):
            raise ValueError(
                f"k has {k.shape[1]} heads, but q has {q.shape[1]}. They may differ only with "
                "phase 5's enable_gqa=True, and then q's must be a multiple of k's."
            )
    if attn_mask is not None:
        require_mask(attn_mask, q, (*q.shape[:-1], k.shape[-2]))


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
