"""Lays attention's tensors out as `problem.cuh` wants them, and runs a launcher on them."""

from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F

from utils.attention.arguments import AttentionInputs, is_plain
from utils.attention.training import HEAD_DIM_STEP
from utils.build.launcher import Launcher
from utils.build.variants import c_type
from utils.operators import Plan


@dataclass(frozen=True)
class Kernel:
    launcher: Launcher
    takes_bias: bool

    def __call__(self, inputs: AttentionInputs) -> torch.Tensor:
        width = inputs.v.shape[3]
        if 0 in inputs.scores_shape:
            return new_result(inputs.q, width).zero_()
        q, k, v = map(_padded, (inputs.q, inputs.k, inputs.v))
        mask = self.own_mask(inputs)
        plan = self.plan(replace(inputs, q=q, k=k, v=v, mask=mask), heads_are_inner(inputs.q))
        out = plan(q, k, v, mask)
        return out if out.shape[3] == width else new_result(inputs.q, width).copy_(out[..., :width])

    def launcher_for(self, inputs: AttentionInputs) -> Launcher:
        return self.launcher

    def plan(self, inputs: AttentionInputs, inner: bool) -> Plan[torch.Tensor]:
        """The call on q, k, v and a mask that are in the kernel's form, as these inputs are."""
        native = self.launcher_for(inputs).operator("attention", inputs.q.device)
        options = inputs.is_causal, inputs.scale, inner
        if self.takes_bias:
            return lambda q, k, v, mask, *_: native(q, k, v, None, mask, *options)
        return lambda q, k, v, mask, *_: native(q, k, v, mask, None, *options)

    def own_mask(self, inputs: AttentionInputs) -> torch.Tensor | None:
        """The mask in the kernel's form."""
        if self.takes_bias or inputs.mask is None:
            return inputs.bias()
        return inputs.mask[:, :, :1].expand(-1, -1, -1, inputs.k.shape[2]).contiguous()

    def takes_mask_as_given(self, mask: torch.Tensor | None, keys: int, lower_right: bool) -> bool:
        if mask is None or self.takes_bias:
            return mask is None and not lower_right
        return mask.dim() == 4 and mask.shape[3] == keys and mask.stride(3) == 1

    def takes_as_given(self, q: Any, k: Any, v: Any, mask: Any, lower_right: bool) -> bool:
        """Whether the native operator needs no help with these arguments."""
        if not is_plain(q, k, v) or 0 in (*q.shape, *k.shape):
            return False
        if q.shape[3] % HEAD_DIM_STEP or v.shape[3] % HEAD_DIM_STEP:
            return False
        return self.takes_mask_as_given(mask, k.shape[2], lower_right)


@dataclass(frozen=True)
class KernelByType(Kernel):
    """One whose file builds FP16, and any other type as a variant."""

    def launcher_for(self, inputs: AttentionInputs) -> Launcher:
        dtype = inputs.q.dtype
        return self.launcher if dtype == torch.float16 else self.launcher.specialized(c_type(dtype))


def new_result(q: torch.Tensor, width: int) -> torch.Tensor:
    batches, heads, queries, _ = q.shape
    if heads_are_inner(q):
        return q.new_empty((batches, queries, heads, width)).transpose(1, 2)
    return q.new_empty((batches, heads, queries, width))


def heads_are_inner(q: torch.Tensor) -> bool:
    return q.shape[1] > 1 and q.shape[2] > 1 and 0 < q.stride(1) < q.stride(2)


def _padded(x: torch.Tensor) -> torch.Tensor:
    missing = -x.shape[3] % HEAD_DIM_STEP
    return F.pad(x, (0, missing)) if missing else x
