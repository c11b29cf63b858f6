"""Checks each of attention's three kernels alone, on inputs that PyTorch prepares for it."""

import math
from collections.abc import Callable

import torch

from utils import emulator
from utils.attention import AttentionInputs
from utils.attention.fp32 import ThreeKernels
from utils.attention.testing.cases import (
    FULL_SIZE_CASES,
    MOST_KEYS_CASE,
    MOST_ROWS_CASE,
    UNMASKED_CASES,
    WIDEST_CASE,
    WIDTH_CASES,
    Case,
)
from utils.checking import Mismatch, check, compare, expected, run_guarded
from utils.testing.full_size import check_full_size

StepCheck = Callable[[ThreeKernels, Case, torch.device], None]

PRODUCT_CASES = (*UNMASKED_CASES, *WIDTH_CASES, WIDEST_CASE)
SOFTMAX_CASES = (*UNMASKED_CASES, MOST_KEYS_CASE)
VALUES_CASES = (*PRODUCT_CASES, MOST_KEYS_CASE)
SAMPLED_CASES = (*FULL_SIZE_CASES, MOST_ROWS_CASE)

# For reading the emulator's counts: every usual tile size divides it.
COUNTED = Case("counted", queries=128, keys=128, head_dim=64)
COUNTED_SCORES = 128 * 128
COUNTED_PRODUCTS = COUNTED_SCORES * 64  # the multiply-adds in either matrix product


def check_scores(kernels: ThreeKernels, case: Case, device: torch.device) -> None:
    def ours(*inputs: torch.Tensor) -> torch.Tensor:
        q, k, v, mask = inputs
        return kernels.scores(AttentionInputs.of(q, k, v, mask, case.is_causal, case.scale))

    inputs = case.draw(device)
    exact, plain = expected(_scores, *inputs, case)
    result, hidden = run_guarded(ours, *inputs), exact.isneginf()
    exact, plain = exact.masked_fill(hidden, 0.0), plain.masked_fill(hidden, 0.0)
    compare(result.masked_fill(hidden, 0.0), exact, plain, inputs[0].shape[-1], inputs[:2])
    if not result[hidden].isneginf().all():
        raise Mismatch("A score that the mask hides is not -inf. Store what mask.apply() returns.")


def check_softmax(kernels: ThreeKernels, case: Case, device: torch.device) -> None:
    scores = _scores(*case.draw(device), case)
    # Softmax ignores a row's offset, unless a kernel shifts by something other than its maximum.
    scores[:, :, 0::3] -= 1000
    scores[:, :, 4::6] -= 1e25  # as a mask of very low numbers leaves a row of padding
    check(kernels.softmax, _softmax, scores, reduction=4 * case.keys)


def check_values(kernels: ThreeKernels, case: Case, device: torch.device) -> None:
    q, k, v, mask = case.draw(device)
    weights = _softmax(_scores(q, k, v, mask, case))
    check(kernels.values, torch.matmul, weights, v, reduction=case.keys)


def check_scores_at_full_size(kernels: ThreeKernels, case: Case) -> None:
    def ours(q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
        return kernels.scores(AttentionInputs.of(q, k, k, None, False, None))

    check_full_size(ours, *case.lazy()[:2])


def check_softmax_at_full_size(kernels: ThreeKernels, case: Case) -> None:
    check_full_size(kernels.softmax, _lazy_scores(case))


def check_values_at_full_size(kernels: ThreeKernels, case: Case) -> None:
    check_full_size(kernels.values, _lazy_scores(case), case.lazy()[2])


def count_step(check_step: StepCheck, kernels: ThreeKernels) -> dict[str, int]:
    """The emulator's counts for one step on `COUNTED`, whose result must be right too."""
    with emulator.counting() as launches:
        check_step(kernels, COUNTED, torch.device("cpu"))
    return emulator.total(launches)


def _lazy_scores(case: Case) -> torch.Tensor:
    return emulator.lazy_tensor((case.batch, case.heads, case.queries, case.keys))


def _scores(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor | None, case: Case
) -> torch.Tensor:
    inputs = AttentionInputs.of(q, k, v, mask, case.is_causal, case.scale)
    scores = q @ k.mT * inputs.scale
    if (bias := inputs.bias()) is not None:
        scores += bias
    if case.is_causal:
        scores += torch.full_like(scores, -math.inf).triu(1)
    return scores


def _softmax(scores: torch.Tensor) -> torch.Tensor:
    return scores.softmax(dim=-1).nan_to_num(nan=0.0)
