"""The tests that every attention kernel must pass, whatever its technique and dtype."""

import dataclasses
import math
from typing import Any, ClassVar

import pytest
import torch

from utils.attention import MAX_HEAD_DIM
from utils.attention.testing.cases import (
    CORE_CASES,
    FURTHER_CASES,
    GPU_CASES,
    GRID_LIMIT_CASES,
    Case,
    reduction_of,
)
from utils.checking import Operator, check, compare, expected, run_guarded
from utils.testing import contracts

_CASES_BY_ARGUMENT = {
    "core_case": CORE_CASES,
    "further_case": FURTHER_CASES,
    "gpu_case": GPU_CASES,
    "grid_limit_case": GRID_LIMIT_CASES,
}
_OVER_INT32 = 2**31 + 2**24


class AttentionContract:
    """Subclass it as `TestSomething`, once for each rung, dtype and head size.

    To grade a rung, override `test_core_case` with the exercise's marker.
    """

    attention: ClassVar[Operator]  # as staticmethod(...), and so the reference
    reference: ClassVar[Operator]
    rung: ClassVar[str | None] = None
    dtype = torch.float32
    head_dim = 64
    takes_masks = True  # if not, is_causal is still tested
    takes_any_head_dim = True
    max_head_dim = MAX_HEAD_DIM

    def attend(self, *inputs: Any, **options: Any) -> torch.Tensor:
        return type(self).attention(*inputs, **options, rung=self.rung)

    def check_case(self, case: Case, device: torch.device) -> None:
        case.check(self.attend, type(self).reference, device, self.dtype, self.head_dim)

    def check_inputs(self, q: torch.Tensor, k: torch.Tensor, *others: Any, **options: Any) -> None:
        reduction = reduction_of(k.shape[-2], k.shape[-1])
        check(self.attend, type(self).reference, q, k, *others, reduction=reduction, **options)

    def randn(self, device: torch.device, *shape: int) -> torch.Tensor:
        return torch.randn(*shape, self.head_dim).to(device, self.dtype)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        for argument, cases in _CASES_BY_ARGUMENT.items():
            if argument in metafunc.fixturenames:
                taken = [case for case in cases if self._takes(case)]
                metafunc.parametrize(argument, taken, ids=str)

    def _takes(self, case: Case) -> bool:
        if case.mask and not self.takes_masks:
            return False
        return not case.head_dim or (self.takes_any_head_dim and case.head_dim <= self.max_head_dim)

    # ---- Random inputs ----

    def test_core_case(self, core_case: Case, device: torch.device) -> None:
        self.check_case(core_case, device)

    def test_further_case(self, further_case: Case, device: torch.device) -> None:
        self.check_case(further_case, device)

    @pytest.mark.gpu
    def test_gpu_case(self, gpu_case: Case, device: torch.device) -> None:
        self.check_case(gpu_case, device)

    # ---- Inputs whose answer is known exactly ----

    def _averages(self, device: torch.device, values: list[float], **options: Any) -> list[float]:
        """Two queries' results when all scores are equal: the mean of the values that each sees."""
        q = torch.zeros(1, 1, 2, self.head_dim, dtype=self.dtype, device=device)
        k = q.new_zeros(1, 1, len(values), self.head_dim)
        result = run_guarded(self.attend, q, k, k + q.new_tensor(values)[:, None], **options)
        assert (result == result[..., :1]).all(), f"The columns should be equal: {result}"
        return result[0, 0, :, 0].tolist()

    def test_causal_starts_at_the_top_left(self, device: torch.device) -> None:
        assert self._averages(device, [1, 2, 3, 4, 5], is_causal=True) == pytest.approx([1, 1.5])

    def test_a_query_that_sees_no_key_gets_zeros(self, device: torch.device) -> None:
        self._skip_unless_masks()
        mask = torch.tensor([[True, True], [False, False]], device=device)
        assert self._averages(device, [1, 3], attn_mask=mask) == pytest.approx([2, 0])

    def test_the_lowest_finite_mask_value_is_not_minus_infinity(self, device: torch.device) -> None:
        self._skip_unless_masks()
        lowest = torch.finfo(self.dtype).min
        mask = torch.tensor([[0, lowest], [lowest, lowest]], dtype=self.dtype, device=device)
        assert self._averages(device, [1, 3], attn_mask=mask) == pytest.approx([1, 2])

    @pytest.mark.parametrize("sign", [1, -1])
    @pytest.mark.parametrize("is_causal", [False, True])
    def test_enormous_scores(self, sign: int, is_causal: bool, device: torch.device) -> None:
        """Scores so far apart that the best key takes all. Each is exact, in any order of sums."""
        size = 2.0**15 if self.dtype == torch.float16 else 2.0**55
        q, k = torch.zeros(2, 1, 1, 70, self.head_dim, dtype=self.dtype, device=device)
        q[..., 0] = sign * size
        k[..., 0] = size * (1 + torch.randperm(70) / 128)
        self.check_inputs(q, k, self.randn(device, 1, 1, 70), is_causal=is_causal)

    def test_a_nan_in_a_hidden_key_has_no_effect(self, device: torch.device) -> None:
        q, k, v = self.randn(device, 3, 1, 1, 9)
        visible = torch.arange(9, device=device) != 6
        spoilt = torch.where(visible[:, None], k, math.nan)
        additive = torch.where(visible, 0.0, -math.inf).to(self.dtype)
        for mask in (visible, additive) if self.takes_masks else (visible,):
            assert torch.equal(self.attend(q, spoilt, v, mask), self.attend(q, k, v, mask))
        causal = (self.attend(q, keys, v, is_causal=True)[:, :, :6] for keys in (k, spoilt))
        assert torch.equal(*causal)

    def _skip_unless_masks(self) -> None:
        if not self.takes_masks:
            pytest.skip(f"rung {self.rung!r} takes no mask")

    # ---- Shapes and layouts ----

    def test_inputs_without_a_head_dimension(self, device: torch.device) -> None:
        q, k, v = (self.randn(device, 2, rows) for rows in (5, 9, 9))
        mask = (torch.rand(2, 1, 9) < 0.7).to(device) if self.takes_masks else None
        self.check_inputs(q, k, v, mask)

    @pytest.mark.parametrize("empty", ["batch", "heads", "queries", "keys"])
    def test_empty_input(self, empty: str, device: torch.device) -> None:
        sizes: dict[str, Any] = {empty: 0}
        self.check_case(dataclasses.replace(Case("empty"), **sizes), device)

    def test_transposed_views(self, device: torch.device) -> None:
        q, k, v = self.randn(device, 2, 9, 3, 2).permute(2, 0, 3, 1, 4)
        self.check_inputs(q, k, v.mT.contiguous().mT)

    def test_expanded_views(self, device: torch.device) -> None:
        k, v = self.randn(device, 2, 1, 1, 9).expand(-1, 2, 2, -1, -1)
        self.check_inputs(self.randn(device, 2, 2, 5), k, v)

    def test_views_that_are_not_aligned(self, device: torch.device) -> None:
        buffer = self.randn(device, 3 * 9 + 1).flatten()
        q, k, v = buffer[1 : 1 + 3 * 9 * self.head_dim].view(3, 1, 1, 9, self.head_dim)
        self.check_inputs(q, k, v)

    def test_what_lies_beyond_the_inputs_stays_out(self, device: torch.device) -> None:
        padded = self.randn(device, 3, 1, 1, 140)
        padded[..., 11:, :] = math.nan
        self.check_inputs(*padded[..., :11, :])

    # ---- Sizes that overflow a grid or an int ----

    @pytest.mark.gpu
    @pytest.mark.slow
    def test_grid_limit_case(self, grid_limit_case: Case, device: torch.device) -> None:
        self.check_case(grid_limit_case, device)

    @pytest.mark.gpu
    @pytest.mark.slow
    @pytest.mark.parametrize(("queries", "keys"), [(4096, 3), (3, 4096)])
    def test_over_2_to_the_31_elements(self, queries: int, keys: int, device: torch.device) -> None:
        batch = _OVER_INT32 // (max(queries, keys) * self.head_dim)
        self._require_memory(device, tensors=2.5)
        q = torch.randn(batch, 1, queries, self.head_dim, dtype=self.dtype, device=device)
        k = torch.randn(batch, 1, keys, self.head_dim, dtype=self.dtype, device=device)
        ends = [0, batch // 2, batch - 1]
        exact, plain = expected(type(self).reference, q[ends], k[ends], k[ends])
        compare(self.attend(q, k, k)[ends], exact, plain, reduction_of(keys, self.head_dim))

    @pytest.mark.gpu
    @pytest.mark.slow
    def test_over_2_to_the_31_scores(self, device: torch.device) -> None:
        length = math.isqrt(_OVER_INT32)
        self._require_memory(device, tensors=2.5)
        q, k, v = torch.randn(3, 1, 1, length, self.head_dim, dtype=self.dtype, device=device)
        exact, plain = expected(type(self).reference, q[:, :, -4:], k, v)
        compare(self.attend(q, k, v)[:, :, -4:], exact, plain, reduction_of(length, self.head_dim))

    def _require_memory(self, device: torch.device, tensors: float) -> None:
        needed = tensors * _OVER_INT32 * self.dtype.itemsize
        contracts.skip_without_memory(device, needed)
