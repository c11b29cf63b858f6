"""The formulas are held against what PyTorch is seen to do."""

import pytest
import torch

import phase1_baseline as baseline
from phase1_baseline import counting
from utils.timing.roofline import count_cost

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
@pytest.mark.exercise("count_costs")
def test_gelu_cost(dtype):
    rows, width = sizes(2)
    answer = counting.gelu_cost(rows * width, dtype.itemsize)
    check_cost(answer, baseline.gelu, dtype, (rows, width))


@DTYPES
@pytest.mark.exercise("count_costs")
def test_layer_norm_cost(dtype):
    rows, width = sizes(2)
    answer = counting.layer_norm_cost(rows, width, dtype.itemsize)
    check_cost(answer, baseline.layer_norm, dtype, (rows, width), width, width)


@DTYPES
@pytest.mark.exercise("count_costs")
def test_linear_cost(dtype):
    rows, inputs, outputs = sizes(3)
    answer = counting.linear_cost(rows, inputs, outputs, dtype.itemsize)
    check_cost(answer, baseline.linear, dtype, (rows, inputs), (outputs, inputs), outputs)


@DTYPES
@pytest.mark.exercise("count_costs")
def test_mlp_cost(dtype):
    rows, hidden, ff = sizes(3)
    answer = counting.mlp_cost(rows, hidden, ff, dtype.itemsize)
    shapes = (rows, hidden), (ff, hidden), ff, (hidden, ff), hidden
    check_cost(answer, baseline.mlp, dtype, *shapes)


# In FP16, attention widens its scores to FP32, so no one size would describe them all.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["fp32", "fp64"])
@pytest.mark.exercise("count_costs")
def test_attention_cost(dtype):
    shape = sizes(3)
    answer = counting.attention_cost(*shape, dtype.itemsize)
    check_cost(answer, baseline.attention, dtype, shape, shape, shape)
