"""Each naive kernel is graded alone, so that one can be finished before the next is begun."""

import pytest
import torch

import phase1_baseline
import phase2_naive
from phase2_naive import NAIVE
from utils import emulator
from utils.attention.testing import steps
from utils.attention.testing.cases import MASKED_CASES, Case
from utils.attention.testing.common import AttentionContract
from utils.attention.testing.fp32 import Fp32OperatorContract
from utils.attention.testing.steps import (
    PRODUCT_CASES,
    SAMPLED_CASES,
    SOFTMAX_CASES,
    VALUES_CASES,
    check_scores,
    check_softmax,
    check_values,
)
from utils.testing.full_size import check_threads_for


@pytest.mark.parametrize("case", PRODUCT_CASES, ids=str)
@pytest.mark.exercise("naive_scores")
def test_scores(case, device):
    check_scores(NAIVE, case, device)


@pytest.mark.parametrize("case", MASKED_CASES, ids=str)
@pytest.mark.exercise("naive_scores")
def test_masked_scores(case, device):
    check_scores(NAIVE, case, device)


@pytest.mark.parametrize("case", SOFTMAX_CASES, ids=str)
@pytest.mark.exercise("naive_softmax")
def test_softmax(case, device):
    check_softmax(NAIVE, case, device)


@pytest.mark.parametrize("case", MASKED_CASES, ids=str)
@pytest.mark.exercise("naive_softmax")
def test_masked_softmax(case, device):
    check_softmax(NAIVE, case, device)


@pytest.mark.parametrize("case", VALUES_CASES, ids=str)
@pytest.mark.exercise("naive_values")
def test_values(case, device):
    check_values(NAIVE, case, device)


def graded(exercise, *values):
    return pytest.param(*values, marks=pytest.mark.exercise(exercise), id=exercise)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("check_step", "count", "what"),
    [
        graded("naive_scores", check_scores, 9 * 50 * 40, "scores"),
        graded("naive_softmax", check_softmax, 9 * 50, "rows"),
        graded("naive_values", check_values, 9 * 50 * 48, "elements"),
    ],
)
def test_every_result_has_a_thread(check_step, count, what, device):
    with emulator.listing_launches() as launches:
        check_step(NAIVE, Case("shared", heads=9, queries=50, keys=40, head_dim=48), device)
    check_threads_for(count, what, launches)


@pytest.mark.emulator
@pytest.mark.parametrize("case", SAMPLED_CASES, ids=str)
@pytest.mark.parametrize(
    "check_step",
    [
        graded("naive_scores", steps.check_scores_at_full_size),
        graded("naive_softmax", steps.check_softmax_at_full_size),
        graded("naive_values", steps.check_values_at_full_size),
    ],
)
def test_full_size(check_step, case):
    check_step(NAIVE, case)


class TestNaive(AttentionContract):
    attention = staticmethod(phase2_naive.attention)
    reference = staticmethod(phase1_baseline.attention)
    rung = "naive"


class TestOperator(Fp32OperatorContract):
    attention = staticmethod(phase2_naive.attention)
    reference = staticmethod(phase1_baseline.attention)
    rungs = phase2_naive.RUNGS
    registered = torch.ops.phase2_naive.attention.default
