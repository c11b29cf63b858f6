"""What every backward pass of attention must do. A subclass names the operator and the dtype."""

import math
from typing import Any

import pytest
import torch
from torch import Tensor

from utils.checking.gradients import check_gradients

# batch, heads, KV heads, queries, keys, head size, V's head size, is_causal
SHAPES = {
    "ragged": (2, 2, 2, 70, 133, 40, 40, False),
    "causal groups": (1, 4, 2, 150, 150, 64, 64, True),
    "unseen keys": (1, 2, 2, 37, 290, 24, 56, True),
    "wide": (1, 2, 1, 140, 131, 128, 104, True),
    "many keys": (1, 1, 1, 21, 2063, 16, 8, False),
    "many queries": (1, 1, 1, 1063, 21, 8, 16, False),
}
# batch, heads, queries, keys
FULL_SIZES = [(70_001, 4, 129, 129), (4, 400_001, 67, 67), (701, 1, 70_001, 70_001)]


class GradientContract:
    attention: Any  # a subclass wraps both in staticmethod()
    reference: Any
    dtype = torch.float32
    causal_query_scale = 1.0

    def draw(self, device: torch.device, *shape: int) -> list[Tensor]:
        batch, heads, kv_heads, queries, keys, head_dim, value_dim = shape
        sizes = (heads, queries, head_dim), (kv_heads, keys, head_dim), (kv_heads, keys, value_dim)
        return [torch.randn(batch, *size).to(device, self.dtype) for size in sizes]

    def check(self, *inputs: Tensor, **options: Any) -> None:
        """Takes q, k, v and perhaps a mask."""
        q, k, v, *given = inputs
        mask = given[0] if given else None
        terms = q.shape[-2] * q.shape[-3] + k.shape[-2] + 4 * q.shape[-1]
        options |= {"enable_gqa": True, "constant": (3,), "reduction": terms}
        check_gradients(self.attention, self.reference, q, k, v, mask, **options)

    def gradients(
        self, q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, **options: Any
    ) -> tuple[Tensor, ...]:
        leaves = [x.to(self.dtype).requires_grad_() for x in (q, k, v)]
        out = self.attention(*leaves, enable_gqa=True, **options)
        return torch.autograd.grad(out, leaves, d_out.to(self.dtype).expand_as(out))

    def check_shape(self, name: str, device: torch.device) -> None:
        *sizes, is_causal = SHAPES[name]
        q, k, v = self.draw(device, *sizes)
        self.check(q * self.causal_query_scale if is_causal else q, k, v, is_causal=is_causal)

    def check_padding(self, device: torch.device) -> None:
        """One sequence has holes, and one no key at all."""
        mask = torch.rand(2, 1, 1, 150, device=device) < torch.tensor(
            [0.5, 0.0], device=device
        ).view(2, 1, 1, 1)
        self.check(*self.draw(device, 2, 2, 1, 70, 150, 16, 16), mask)

    def check_masks(self, device: torch.device) -> None:
        inputs = self.draw(device, 2, 2, 1, 19, 77, 16, 16)
        bias = torch.randn(77, 2, 19).to(device, self.dtype).permute(1, 2, 0)
        bias[:, 3], bias[..., :40] = -math.inf, -math.inf
        self.check(*inputs, bias)
        self.check(*inputs, bias > 0, is_causal=False)

    def check_known_values(self, device: torch.device) -> None:
        def column(*values: float) -> Tensor:
            return torch.tensor(values, device=device).view(1, 1, -1, 1)

        dq, dk, dv = self.gradients(column(10.0, 10.0), column(-20.0), column(3.0), column(1.0))
        assert (dq.flatten().tolist(), dk.item(), dv.item()) == ([0, 0], 0, 2)
        q, k = torch.zeros(1, 6, 1, 1, device=device), torch.zeros(1, 2, 2, 1, device=device)
        _, _, dv = self.gradients(q, k, k + 1, torch.arange(1.0, 7, device=device).view(1, 6, 1, 1))
        assert dv.flatten().tolist() == pytest.approx([3, 3, 7.5, 7.5], rel=1e-3)

    def test_any_rank_and_broadcast(self, device: torch.device) -> None:
        q, k, v = self.draw(device, 1, 1, 1, 9, 13, 11, 5)
        self.check(q.expand(2, 1, 3, 9, 11), k[0], v[0, 0].expand(3, 13, 5))

    def test_enormous_scores(self, device: torch.device) -> None:
        """Each query puts all its weight on one key, whose value gets all of its gradient."""
        q, k, v = self.draw(device, 1, 1, 1, 20, 90, 16, 16)
        dq, dk, dv = self.gradients(3000 * q, 3000 * k, v, torch.ones((), device=device))
        assert dq.isfinite().all() and dk.isfinite().all()
        assert dv[..., 0].sum().item() == pytest.approx(20, rel=1e-2)

    def test_empty(self, device: torch.device) -> None:
        q, k, v = self.draw(device, 1, 1, 1, 0, 5, 8, 8)
        assert not self.gradients(q, k, v, torch.ones((), device=device))[1].any()

    def test_the_masks_gradient_is_an_error(self, device: torch.device) -> None:
        q, k, v = self.draw(device, 1, 1, 1, 3, 3, 8, 8)
        with pytest.raises(NotImplementedError, match="attn_mask requires a gradient"):
            self.attention(q, k, v, q.new_zeros(3, 3).requires_grad_()).sum().backward()
