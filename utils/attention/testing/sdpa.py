"""Every form of call that `F.scaled_dot_product_attention` takes, with PyTorch as the judge."""

from typing import Any, ClassVar

import pytest
import torch
import torch.nn.functional as F

from utils.checking import Operator, check
from utils.testing import contracts

# The dimensions of q, k, v and the mask before their last two, and enable_gqa.
_BATCHES: dict[str, tuple[Any, ...]] = {
    "none": ((), (), (), (), False),
    "three": ((2, 3, 2), (2, 3, 2), (2, 3, 2), (2, 1, 1), False),
    "one_key_batch": ((4, 2), (1, 2), (1, 2), None, False),
    "one_query_batch": ((1, 1), (3, 2), (3, 2), (3, 1), False),
    "one_key_head": ((2, 3), (2, 1), (2, 1), (3,), False),
    "fewer_dimensions": ((2, 2), (), (2,), (), False),
    "more_dimensions": ((2,), (3, 1, 2), (1, 2, 2), None, False),
    "values_alone": ((1, 2), (1, 2), (3, 1), None, False),
    "grouped": ((2, 4), (2, 2), (2, 2), (2, 4), True),
    "grouped_without_batch": ((4,), (2,), (2,), (4,), True),
    "grouped_unevenly": ((1, 6), (1, 2), (1, 3), None, True),
    "grouped_in_five": ((2, 2, 4), (1, 2, 2), (1, 2, 2), None, True),
}


class SdpaContract:
    """Subclass it once for each phase."""

    attention: ClassVar[Operator]  # as staticmethod(...)
    registered: ClassVar[Any] = None  # torch.ops.<phase>.attention
    dtype = torch.float32

    def randn(self, device: torch.device, *shape: int) -> torch.Tensor:
        return torch.randn(shape).to(device, self.dtype)

    def check(self, *inputs: Any, **options: Any) -> None:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            check(
                type(self).attention,
                F.scaled_dot_product_attention,
                *inputs,
                reduction=16,
                **options,
            )

    def test_positional_options(self, device: torch.device) -> None:
        self.check(*self.randn(device, 3, 1, 2, 5, 8), None, 0.0, True)

    @pytest.mark.parametrize("batches", _BATCHES)
    def test_batch_dimensions_broadcast(self, batches: str, device: torch.device) -> None:
        of_q, of_k, of_v, of_mask, enable_gqa = _BATCHES[batches]
        q = self.randn(device, *of_q, 3, 8)
        if q.dim() > 2:
            q = q.transpose(-2, -3).contiguous().transpose(-2, -3)  # as a projection leaves it
        k, v = self.randn(device, *of_k, 5, 8), self.randn(device, *of_v, 5, 16)
        mask = None if of_mask is None else self.randn(device, *of_mask, 1, 5) > -1
        if mask is not None:
            mask[..., 0] = True
        self.check(q, k, v, mask, enable_gqa=enable_gqa)
        if self.registered is not None:
            arguments = (q, k, v, mask, False, None, None)
            torch.library.opcheck(self.registered, arguments, test_utils="test_faketensor")

    @pytest.mark.parametrize(
        ("corner", "queries", "rows"),
        [
            ("upper_left", 2, [1, 1.5]),
            ("lower_right", 2, [2.5, 3]),
            ("lower_right", 1, [3]),
            ("lower_right", 5, [1, 1.5, 2, 2.5, 3]),
        ],
    )
    def test_causal_bias(
        self, corner: str, queries: int, rows: list[float], device: torch.device
    ) -> None:
        from torch.nn.attention import bias

        attention, make = type(self).attention, getattr(bias, f"causal_{corner}")
        k = torch.zeros(1, 1, 5, 8, dtype=self.dtype, device=device)
        inputs = k[:, :, :queries], k, k + torch.arange(1, 6, device=device)[:, None]
        result = attention(*inputs, make(queries, 5))
        assert result[0, 0, :, 0].tolist() == pytest.approx(rows, rel=2e-3)
        with pytest.raises(ValueError, match="CausalBias for 3 queries"):
            attention(*inputs, make(3, 5))
        with pytest.raises(ValueError, match="is_causal must be False"):
            attention(*inputs, make(queries, 5), is_causal=True)

    def test_a_scale_in_a_tensor_is_read_in_each_call(self, device: torch.device) -> None:
        inputs = self.randn(device, 3, 1, 1, 4, 8)
        for scale in (0.5, 2.0):
            result = type(self).attention(*inputs, scale=torch.tensor(scale))
            assert torch.equal(result, type(self).attention(*inputs, scale=scale))

    def test_autocast(self, device: torch.device) -> None:
        q, k, v = torch.randn(3, 1, 2, 5, 8, device=device)
        mask = torch.randn(5, 5, device=device)
        sdpa = F.scaled_dot_product_attention
        contracts.check_autocast(type(self).attention, sdpa, q, k.half(), v, mask)
