"""The roofline's formulas, held against made-up cards."""

import pytest
import torch

from phase1_baseline import placement
from utils.timing.roofline import Ceilings, Cost


def made_up_card():
    bandwidth, fp32, fp16 = (1 + torch.rand(3, dtype=torch.float64)).tolist()
    return Ceilings(1e12 * bandwidth, 2e13 * fp32, 3e14 * fp16)


def kernel_that_needs(card, computing, moving):
    """A kernel whose arithmetic alone, and whose traffic alone, would take these seconds."""
    return Cost(round(computing * card.fp32_flops), round(moving * card.bytes_per_second))


@pytest.mark.exercise("roofline")
def test_at_the_ridge_both_take_equally_long():
    card = made_up_card()
    assert placement.ridge_point(card) == pytest.approx(kernel_that_needs(card, 1, 1).intensity)


@pytest.mark.exercise("roofline")
def test_which_roof_a_kernel_is_under():
    for _ in range(8):
        card = made_up_card()
        assert placement.is_memory_bound(kernel_that_needs(card, 0.9, 1.0), card)
        assert not placement.is_memory_bound(kernel_that_needs(card, 1.0, 0.9), card)


@pytest.mark.parametrize(("moving", "share_of_peak"), [(0.1, 1.0), (1, 1.0), (4, 0.25)])
@pytest.mark.exercise("roofline")
def test_attainable_flops(moving, share_of_peak):
    card = made_up_card()
    answer = placement.attainable_flops(kernel_that_needs(card, 1, moving), card)
    assert answer == pytest.approx(share_of_peak * card.fp32_flops)


@pytest.mark.exercise("roofline")
def test_each_kernel_of_a_sequence_meets_its_own_roof():
    card, unit = made_up_card(), 1 + torch.rand(()).item()
    product = kernel_that_needs(card, 3 * unit, unit)
    softmax = kernel_that_needs(card, unit / 10, 2 * unit)
    copy = kernel_that_needs(card, 0, unit)
    assert placement.shortest_time([product, softmax, copy], card) == pytest.approx(6 * unit)
