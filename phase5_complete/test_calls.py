"""What all of phase 5's operators owe a caller: autocast, and plans that outlast one call."""

import sys
from functools import partial

import pytest
import torch

import phase1_baseline
import phase5_complete
from phase5_complete import activations, gemm, norms
from utils.operators.rungs import Rung
from utils.testing import contracts

WIDTH = 16
# The shape of each tensor argument, and of the keywords that are tensors.
OPERATORS = {
    "gelu": ([(3, WIDTH)], {}),
    "swish": ([(3, WIDTH)], {}),
    "layer_norm": ([(3, WIDTH), (WIDTH,), (WIDTH,)], {}),
    "layer_norm+residual": ([(3, WIDTH), (WIDTH,), (WIDTH,)], {"residual": (3, WIDTH)}),
    "layer_norm_gelu": ([(3, WIDTH), (WIDTH,), (WIDTH,)], {}),
    "linear": ([(3, WIDTH), (8, WIDTH), (8,)], {}),
    "linear+residual": ([(3, WIDTH), (8, WIDTH), (8,)], {"residual": (3, 8)}),
    "mlp": ([(3, WIDTH), (8, WIDTH), (8,), (WIDTH, 8), (WIDTH,)], {}),
    "swiglu": ([(3, WIDTH), (WIDTH, 8), (WIDTH, 8), (8,), (8,)], {}),
    "attention": ([(1, 2, 3, WIDTH)] * 3, {}),
}


def operator_and_reference(case):
    name = case.partition("+")[0]
    return getattr(phase5_complete, name), getattr(phase1_baseline, name)


@pytest.mark.slow
@pytest.mark.parametrize("case", OPERATORS)
@pytest.mark.parametrize("first", [torch.float16, torch.float32])
def test_autocast_gives_pytorchs_result_and_dtype(case, first, device):
    shapes, keywords = OPERATORS[case]
    x, *others = (torch.randn(shape, device=device) for shape in shapes)
    options = {name: torch.randn(shape, device=device) for name, shape in keywords.items()}
    contracts.check_autocast(*operator_and_reference(case), x.to(first), *others, **options)


@pytest.mark.parametrize("case", OPERATORS)
def test_one_plan_serves_tensors_at_any_address(case, device):
    """Alignment is no part of a signature, so the binding must see to it in each call."""

    def misaligned(x):
        return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)

    (shapes, keywords), (ours, _) = OPERATORS[case], operator_and_reference(case)
    inputs = [torch.randn(shape).to(device, torch.float16) for shape in shapes]
    options = {name: torch.randn(shape).to(device).half() for name, shape in keywords.items()}
    wanted = ours(*inputs, **options)
    moved = {name: misaligned(x) for name, x in options.items()}
    assert torch.equal(ours(*map(misaligned, inputs), **moved), wanted)


@pytest.mark.parametrize(
    ("case", "topic"), [("gelu", activations), ("layer_norm", norms), ("linear", gemm)]
)
def test_a_rung_may_be_any_function_with_its_launchers_arguments(case, topic, device, monkeypatch):
    own = next(rung for rung in reversed(topic.RUNGS) if rung.launchers)
    added = Rung("added", lambda *arguments: own.run(*arguments), own.launchers)
    monkeypatch.setattr(sys.modules[f"{topic.__name__}.operators"], "RUNGS", (*topic.RUNGS, added))
    ours, _ = operator_and_reference(case)
    x, *others = (torch.randn(shape, device=device) for shape in OPERATORS[case][0])
    x = x.view(1, 1, 1, *x.shape)
    assert torch.equal(ours(x, *others, rung="added"), ours(x, *others, rung=own.name))


@pytest.mark.parametrize("rung", [None, pytest.param("triton", marks=pytest.mark.triton)])
def test_a_view_that_is_negated_lazily(rung, device):
    x = torch.randn(5, device=device)
    gelu = partial(phase5_complete.gelu, rung=rung)
    assert torch.equal(gelu(torch._neg_view(x)), gelu(-x))


@pytest.mark.slow
def test_a_result_or_a_copy_that_is_too_large_is_pytorchs_error(device):
    huge = torch.zeros(1, device=device).expand(8, 2**54)
    with pytest.raises(torch.OutOfMemoryError):
        phase5_complete.gelu(huge)
    with pytest.raises(torch.OutOfMemoryError):
        phase5_complete.linear(huge, huge)
