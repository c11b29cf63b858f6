"""The operators, as autograd, the compiler and `opcheck` meet them."""

import uuid

import pytest
import torch

from phase2_naive.binding import registration
from utils import emulator
from utils.checking import check, compare, expected
from utils.testing import contracts

LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "every_other": lambda x: x.view(-1)[1::2],
    "five_dimensions": lambda x: x.view(2, 3, 2, 5, 5),
    "empty": lambda x: x[:0],
    "large": lambda x: x.repeat(172, 21),
}


def reference(x):
    return x.relu().square()


def operators():
    """Under a fresh name, since torch cannot forget an operator."""
    namespace = f"binding_{uuid.uuid4().hex}"
    registration.register(namespace)
    return getattr(torch.ops, namespace)


def draw(layout, device):
    return LAYOUTS[layout](torch.randn(6, 50).to(device))


@pytest.mark.exercise("torch_binding")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_values(layout, device):
    check(operators().squared_relu, reference, draw(layout, device))


@pytest.mark.emulator
@pytest.mark.exercise("torch_binding")
def test_the_kernels_do_the_work():
    ops, x = operators(), torch.randn(9, requires_grad=True)
    with emulator.listing_launches() as launches:
        ops.squared_relu(x).sum().backward()
        ops.squared_relu_(torch.randn(9))
    kernels = [launch.kernel for launch in launches]
    assert kernels == ["forward_kernel", "backward_kernel", "forward_kernel"]


@pytest.mark.exercise("torch_binding")
@pytest.mark.parametrize("layout", ["dense", "transposed"])
def test_gradient(layout, device):
    x = draw(layout, device).requires_grad_()
    # A sum's gradient is one number, expanded: its strides are zero.
    for dy in (torch.randn(x.shape).to(device), torch.ones((), device=device).expand(x.shape)):
        (dx,) = torch.autograd.grad(operators().squared_relu(x), x, dy)
        compare(dx, *expected(lambda x, dy: 2 * x.relu() * dy, x, dy))


@pytest.mark.exercise("torch_binding")
def test_opcheck_and_the_compiler_accept_it(device):
    operator, x = operators().squared_relu, draw("transposed", device)
    torch.library.opcheck(operator, (x.detach().requires_grad_(),))
    contracts.check_traces_whole(lambda x: operator(x + 1), x)


@pytest.mark.exercise("torch_binding")
@pytest.mark.parametrize("layout", ["dense", "every_other"])
def test_in_place(layout, device):
    operator, x = operators().squared_relu_, draw(layout, device)
    exact, plain = expected(reference, x)
    operator(x)
    compare(x, exact, plain)
    torch.library.opcheck(operator, (x,), test_utils=("test_schema", "test_faketensor"))
