"""The formulas are held against what PyTorch is seen to do, the roofline against made-up cards."""

import pytest
import torch

import phase1_baseline as baseline
from phase1_baseline import counting, placement
from utils.roofline import Ceilings, Cost, count_cost

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["fp32", "fp16"])


def sizes(count):
    """Different sizes, so that no mix-up goes unnoticed."""
    return (torch.randperm(30)[:count] + 2).tolist()


def check_cost(answer, operator, dtype, *shapes):
    inputs = [torch.zeros(shape, dtype=dtype) for shape in shapes]
    observed = count_cost(operator, *inputs)
    if answer != observed:
        listed = ", ".join(str(list(x.shape)) for x in inputs)
        pytest.fail(f"On {listed} in {dtype}, PyTorch has {observed}, and your formula {answer}.")


@DTYPES
@pytest.mark.exercise("count_costs", points=1)
def test_gelu_cost(dtype):
    rows, width = sizes(2)
    answer = counting.gelu_cost(rows * width, dtype.itemsize)
    check_cost(answer, baseline.gelu, dtype, (rows, width))


@DTYPES
@pytest.mark.exercise("count_costs", points=1)
def test_layer_norm_cost(dtype):
    rows, width = sizes(2)
    answer = counting.layer_norm_cost(rows, width, dtype.itemsize)
    check_cost(answer, baseline.layer_norm, dtype, (rows, width), width, width)


@DTYPES
@pytest.mark.exercise("count_costs", points=2)
def test_linear_cost(dtype):
    rows, inputs, outputs = sizes(3)
    answer = counting.linear_cost(rows, inputs, outputs, dtype.itemsize)
    check_cost(answer, baseline.linear, dtype, (rows, inputs), (outputs, inputs), outputs)


@DTYPES
@pytest.mark.exercise("count_costs", points=2)
def test_mlp_cost(dtype):
    rows, hidden, ff = sizes(3)
    answer = counting.mlp_cost(rows, hidden, ff, dtype.itemsize)
    shapes = (rows, hidden), (ff, hidden), ff, (hidden, ff), hidden
    check_cost(answer, baseline.mlp, dtype, *shapes)


# In FP16, attention widens its scores to FP32, so no one size would describe them all.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["fp32", "fp64"])
@pytest.mark.exercise("count_costs", points=4)
def test_attention_cost(dtype):
    shape = sizes(3)
    answer = counting.attention_cost(*shape, dtype.itemsize)
    check_cost(answer, baseline.attention, dtype, shape, shape, shape)


def made_up_card():
    bandwidth, fp32, fp16 = (1 + torch.rand(3, dtype=torch.float64)).tolist()
    return Ceilings(1e12 * bandwidth, 2e13 * fp32, 3e14 * fp16)


def kernel_that_needs(card, computing, moving):
    """A kernel whose arithmetic alone, and whose traffic alone, would take these seconds."""
    return Cost(round(computing * card.fp32_flops), round(moving * card.bytes_per_second))


@pytest.mark.exercise("roofline", points=1)
def test_at_the_ridge_both_take_equally_long():
    card = made_up_card()
    assert placement.ridge_point(card) == pytest.approx(kernel_that_needs(card, 1, 1).intensity)


@pytest.mark.exercise("roofline", points=1)
def test_which_roof_a_kernel_is_under():
    for _ in range(8):
        card = made_up_card()
        assert placement.is_memory_bound(kernel_that_needs(card, 0.9, 1.0), card)
        assert not placement.is_memory_bound(kernel_that_needs(card, 1.0, 0.9), card)


@pytest.mark.parametrize(("moving", "share_of_peak"), [(0.1, 1.0), (1, 1.0), (4, 0.25)])
@pytest.mark.exercise("roofline", points=1)
def test_attainable_flops(moving, share_of_peak):
    card = made_up_card()
    answer = placement.attainable_flops(kernel_that_needs(card, 1, moving), card)
    assert answer == pytest.approx(share_of_peak * card.fp32_flops)


@pytest.mark.exercise("roofline", points=2)
def test_each_kernel_of_a_sequence_meets_its_own_roof():
    card, unit = made_up_card(), 1 + torch.rand(()).item()
    product = kernel_that_needs(card, 3 * unit, unit)
    softmax = kernel_that_needs(card, unit / 10, 2 * unit)
    copy = kernel_that_needs(card, 0, unit)
    assert placement.shortest_time([product, softmax, copy], card) == pytest.approx(6 * unit)
