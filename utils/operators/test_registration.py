"""What `planned_operator` gives an operator. The "kernels" here are PyTorch's own."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from utils.cards import acting_as
from utils.operators import Gradient, Plan, operator, planned_operator, plans
from utils.operators.plans import mark_provisional
from utils.testing import contracts

checked, planned = [], []


def _check(x, factor, provisional=False):
    checked.append(factor)
    if factor < 0:
        raise ValueError("factor must not be negative")


@planned_operator("test_registration::scale", check=_check)
def scale(x: torch.Tensor, factor: float, provisional: bool) -> Plan[torch.Tensor]:
    planned.append(factor)
    if provisional:
        mark_provisional()
    return lambda x, *_: (x.detach() * factor).contiguous().view(x.shape)


def _save_input(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def _sin_cos_backward(ctx, d_sin, d_cos):
    (x,) = ctx.saved_tensors
    return d_sin * x.cos() - d_cos * x.sin()


@planned_operator(
    "test_registration::sin_cos",
    lambda x: (torch.empty_like(x), torch.empty_like(x)),
    gradient=Gradient(_sin_cos_backward, _save_input),
)
def sin_cos(x: torch.Tensor) -> Plan[tuple[torch.Tensor, torch.Tensor]]:
    return lambda x: (x.detach().sin(), x.detach().cos())


@planned_operator("test_registration::store", lambda *_: None, mutates=["cache"])
def store(cache: torch.Tensor, x: torch.Tensor) -> Plan[None]:
    def plan(cache, x):
        cache.data.copy_(x)  # unseen by the version counter, as a kernel's write is

    return plan


@operator("test_registration::total", lambda xs, *, start=0.0: torch.empty_like(xs[0]))
def total(xs: list[torch.Tensor], *, start: float = 0.0) -> torch.Tensor:
    return sum(xs, start)


@pytest.fixture(autouse=True)
def _forget():
    checked.clear(), planned.clear()


def test_a_signature_is_checked_and_planned_once():
    for _ in range(3):
        x = torch.randn(2, 3)
        assert torch.equal(scale(x, 1.5, False), x * 1.5)
    assert (checked, planned) == ([1.5], [1.5])


def test_each_thing_that_a_plan_may_depend_on_is_in_the_signature():
    x = torch.randn(4, 4)
    for other in (x, x.half(), x[:2], x.T, x.view(16)):
        assert torch.equal(scale(other, 2.5, False), other * 2.5)
    assert torch.equal(scale(x, 3.5, False), x * 3.5)
    with acting_as("l4"):
        scale(x, 3.5, False)
    assert planned == [2.5] * 5 + [3.5] * 2


def test_a_bad_call_is_refused_every_time():
    for _ in range(2):
        with pytest.raises(ValueError, match="negative"):
            scale(torch.zeros(1), -1.0, False)


def test_a_provisional_plan_is_made_again():
    for _ in range(2):
        scale(torch.zeros(1), 4.5, True)
    assert planned == [4.5, 4.5]


def test_plans_are_bounded_and_hold_no_tensor(monkeypatch):
    monkeypatch.setattr(plans, "MAX_PLANS", 4)
    x = torch.zeros(1)
    for factor in (*range(100, 110), 100):
        scale(x, factor, False)
    assert len(planned) == 11
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert watched() is None


class Tagged(torch.Tensor):
    pass


def test_whatever_watches_a_call_sees_the_registered_operator():
    x, registered = torch.randn(3), torch.ops.test_registration.scale.default
    call = partial(lambda x: scale(x, 5.5, False))
    call(x)
    for mode in ("real", "fake", "symbolic"):
        assert registered in [
            node.target for node in make_fx(call, tracing_mode=mode)(x).graph.nodes
        ]
    with FlopCounterMode(display=False):
        assert torch.equal(call(x), x * 5.5)
    assert type(call(x.as_subclass(Tagged))) is Tagged
    assert call(x.to("meta")).is_meta
    assert torch.equal(torch.func.functionalize(call)(x), x * 5.5)
    assert torch.equal(torch.vmap(call)(x), x * 5.5)
    contracts.check_traces_whole(lambda x: scale(x, 5.5, False), x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        torch.func.functionalize,
        torch.vmap,
        lambda f: torch.func.functionalize(torch.vmap(f)),
        lambda f: torch.func.grad(lambda x: (f(x.detach()) + f(x)).sum()),
    ],
)
def test_a_tangent_is_never_dropped(transform):
    x = torch.tensor([0.0, 1.0])
    with pytest.raises(RuntimeError, match="forward-only"):
        torch.func.jvp(transform(lambda x: scale(x, 6.5, False)), (x,), (torch.ones(2),))


def test_a_dual_tensor_is_refused_and_a_constant_is_not():
    x, forward_ad = torch.ones(2), torch.autograd.forward_ad
    scale(x, 7.0, False)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward-only"):
        scale(forward_ad.make_dual(x, x), 7.0, False)
    _, tangent = torch.func.jvp(lambda y: y * scale(x, 7.0, False), (x,), (x,))
    assert tangent.tolist() == [7, 7]


def test_a_result_that_needs_a_gradient_can_be_written_to():
    result = scale(torch.ones(2, requires_grad=True), 8.0, False)
    assert result.requires_grad and result.relu_().tolist() == [8, 8]


@pytest.mark.parametrize("compiled", [False, True])
def test_several_results_and_a_backward(compiled):
    x = torch.randn(5, dtype=torch.float64, requires_grad=True)
    call = (
        torch.compile(lambda x: sin_cos(x), fullgraph=True, backend="aot_eager")
        if compiled
        else sin_cos
    )
    assert torch.autograd.gradcheck(call, x)
    torch.library.opcheck(torch.ops.test_registration.sin_cos, (x,))


@pytest.mark.parametrize("compiled", [False, True])
def test_writing_into_an_argument_is_seen_by_autograd(compiled):
    call = (
        torch.compile(lambda *xs: store(*xs), fullgraph=True, backend="aot_eager")
        if compiled
        else store
    )
    cache, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (weight * cache).sum()
    call(cache, torch.full((3,), 2.0))
    assert cache.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_write_takes_no_gradient():
    torch.library.opcheck(torch.ops.test_registration.store, (torch.ones(3), torch.zeros(3)))
    with pytest.raises(RuntimeError, match="writes in place"):
        store(torch.ones(3), torch.ones(3, requires_grad=True))


def test_lists_keywords_and_defaults():
    xs = [torch.ones(2), torch.ones(2)]
    assert total(xs).tolist() == total(tuple(xs)).tolist() == [2, 2]
    assert total(xs=xs, start=1.0).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="forward-only"):
        total([xs[0], torch.ones(2, requires_grad=True)]).sum().backward()


@operator("test_registration::filled")
def filled(x: torch.Tensor, value: float) -> torch.Tensor:
    return torch.full(x.shape, value)


@pytest.mark.parametrize("two", [2, np.float32(2), torch.tensor(2.0)])
def test_an_unplanned_operator_gets_the_types_that_it_declares(two):
    result = filled(torch.zeros(1), two)
    assert (result.dtype, result.item()) == (torch.float32, 2)


def test_the_profiler_shows_the_operators_name():
    scale(torch.zeros(1), 9.0, False)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        scale(torch.zeros(1), 9.0, False)
    assert "test_registration::scale" in [event.name for event in profile.events()]
