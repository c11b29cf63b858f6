"""Each naive kernel is graded alone, so that one can be finished before the next is begun."""

import pytest
import torch

import phase1_baseline
import phase2_naive
from phase2_naive import NAIVE
from utils.attention.testing.cases import MASKED_CASES, UNMASKED_CASES
from utils.attention.testing.common import AttentionContract
from utils.attention.testing.fp32 import Fp32OperatorContract
from utils.attention.testing.steps import check_scores, check_softmax, check_values


@pytest.mark.parametrize("case", UNMASKED_CASES, ids=str)
@pytest.mark.exercise("naive_scores")
def test_scores(case, device):
    check_scores(NAIVE, case, device)


@pytest.mark.parametrize("case", MASKED_CASES, ids=str)
@pytest.mark.exercise("naive_scores")
def test_masked_scores(case, device):
    check_scores(NAIVE, case, device)


@pytest.mark.parametrize("case", UNMASKED_CASES, ids=str)
@pytest.mark.exercise("naive_softmax")
def test_softmax(case, device):
    check_softmax(NAIVE, case, device)


@pytest.mark.parametrize("case", MASKED_CASES, ids=str)
@pytest.mark.exercise("naive_softmax")
def test_masked_softmax(case, device):
    check_softmax(NAIVE, case, device)


@pytest.mark.parametrize("case", UNMASKED_CASES, ids=str)
@pytest.mark.exercise("naive_values")
def test_values(case, device):
    check_values(NAIVE, case, device)


class TestNaive(AttentionContract):
    attention = staticmethod(phase2_naive.attention)
    reference = staticmethod(phase1_baseline.attention)
    rung = "naive"


class TestOperator(Fp32OperatorContract):
    attention = staticmethod(phase2_naive.attention)
    reference = staticmethod(phase1_baseline.attention)
    rungs = phase2_naive.RUNGS
    registered = torch.ops.phase2_naive.attention.default
