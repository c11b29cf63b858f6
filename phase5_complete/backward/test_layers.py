"""The gradients of the activations, the products, the norms and the embedding."""

from functools import partial

import pytest
import torch

import phase1_baseline as reference
import phase5_complete as kernels
from phase5_complete.backward import linear as linear_backward
from phase5_complete.backward.elementwise import activation_backward, column_sums, gate_backward
from phase5_complete.backward.embedding import embedding_backward
from phase5_complete.backward.norms import norm_backward
from utils import emulator
from utils.checking import check
from utils.checking.gradients import check_gradients
from utils.testing import contracts
from utils.testing.full_size import PAST_UINT32, check_full_size

pytestmark = pytest.mark.many_builds

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
each_dtype = pytest.mark.parametrize("dtype", [FP32, FP16, BF16], ids=str)


def randn(device, dtype, *shapes):
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def both(name):
    return getattr(kernels, name), getattr(reference, name)


def gradient_of(function, x, d_out):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x), x, d_out)[0]


ACTIVATIONS = {
    1: reference.gelu,
    2: partial(reference.gelu, approximate="tanh"),
    3: partial(reference.swish, beta=1.5),
}


@pytest.mark.exercise("activation_backward")
@each_dtype
@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_slopes(kind, dtype, device):
    for count in (4099, 4104):
        d_out, x = randn(device, dtype, count, count)
        x[:6] = torch.tensor([-2e4, -300, -30, 30, 300, 2e4]) / 3
        check(
            lambda d_out, x: activation_backward(d_out, x, kind, 1.5),
            lambda d_out, x: gradient_of(ACTIVATIONS[kind], x, d_out),
            d_out,
            3 * x,
            reduction=16,
        )


@pytest.mark.exercise("activation_backward")
def test_a_gate(device):
    def exact(d_out, gate, up):
        d_gate = gradient_of(lambda gate: reference.swish(gate) * up, gate, d_out)
        return torch.stack([d_gate, d_out * reference.swish(gate)])

    inputs = randn(device, FP16, *[(33, 72)] * 3)
    check(lambda *inputs: torch.stack(gate_backward(*inputs, 3, 1.0)), exact, *inputs)


@pytest.mark.emulator
@pytest.mark.exercise("activation_backward")
def test_slopes_at_full_size():
    d_out, x = (emulator.lazy_tensor([PAST_UINT32], FP16) for _ in range(2))
    check_full_size(activation_backward, d_out, x, 2, 1.0)
    check_full_size(lambda *inputs: gate_backward(*inputs, 3, 1.0)[0], d_out, x, x)


@pytest.mark.parametrize(("name", "options"), [("gelu", {}), ("swish", {"beta": 0.7})])
def test_activations(name, options, device):
    check_gradients(*both(name), randn(device, FP32, (7, 33))[0].T, reduction=16, **options)


@each_dtype
@pytest.mark.parametrize("shape", [(1, 1), (700, 72), (3, 5, 131), (0, 8)], ids=str)
def test_column_sums(shape, dtype, device):
    (x,) = randn(device, dtype, shape)
    check(column_sums, lambda x: x.flatten(0, -2).sum(0), x, reduction=700)


@pytest.mark.exercise("linear_backward")
@pytest.mark.parametrize("wanted", [(True, True, True), (True, False, False), (False, True, True)])
def test_linear_gradients_are_three_products(wanted, monkeypatch):
    """With PyTorch in the place of each kernel, so that no other exercise is needed."""
    calls = []

    def stand_in(name, function):
        monkeypatch.setattr(linear_backward, name, lambda *a: calls.append(name) or function(*a))

    stand_in("times", lambda a, b, *_: a @ b)
    stand_in("transposed_times", lambda a, b, _: a.flatten(0, -2).T @ b.flatten(0, -2))
    stand_in("column_sums", lambda a: a.flatten(0, -2).sum(0))
    d_out, *layer = randn("cpu", FP32, (2, 3, 5), (2, 3, 7), (5, 7), 5)
    found = linear_backward.linear_gradients(d_out, *layer[:2], wanted)
    out = reference.linear(*(x.requires_grad_() for x in layer))
    for ours, exact, is_wanted in zip(
        found, torch.autograd.grad(out, layer, d_out), wanted, strict=True
    ):
        torch.testing.assert_close(ours, exact if is_wanted else None)
    assert len(calls) == sum(wanted)


def layer(device, dtype, m, n, k):
    x, weight, bias, residual = randn(device, dtype, (2, m, k), (n, k), n, (2, m, n))
    return x, weight / max(k, 1) ** 0.5, bias, residual


@pytest.mark.parametrize("dtype", [FP32, FP16], ids=str)
@pytest.mark.parametrize("shape", [(35, 72, 40), (9, 13, 27), (0, 8, 8)], ids=str)
@pytest.mark.parametrize("activation", [None, "gelu"])
def test_linear(activation, shape, dtype, device):
    *inputs, residual = layer(device, dtype, *shape)
    check_gradients(
        *both("linear"), *inputs, activation=activation, residual=residual, reduction=150
    )


def check_mlp(device, dtype, rows, width, hidden):
    x, w1, b1, _ = layer(device, dtype, rows, hidden, width)
    _, w2, b2, residual = layer(device, dtype, rows, width, hidden)
    check_gradients(*both("mlp"), x, w1, b1, w2, b2, residual=residual, reduction=2 * rows + hidden)


@pytest.mark.parametrize("dtype", [FP32, FP16], ids=str)
def test_mlp(dtype, device):
    check_mlp(device, dtype, 21, 24, 56)


@pytest.mark.sm90
def test_hopper_takes_operands_as_they_lie(device):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        check_mlp(device, BF16, 101, 72, 136)
    assert "phase5_complete::activation_backward" not in {each.name for each in profiler.events()}


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(8192, 768, 3072), (1501, 1000, 2504), (20, 4096, 4096)], ids=str
)
def test_large_mlps(shape, device):
    check_mlp(device, FP16, *shape)


@pytest.mark.parametrize("dtype", [FP32, FP16], ids=str)
def test_swiglu(dtype, device):
    x, w, v, b, c = randn(device, dtype, (19, 24), (24, 40), (24, 40), 40, 40)
    check_gradients(*both("swiglu"), x, w / 5, v / 5, b, c, 1.3, reduction=100)


def through_norm_backward(centres, activation=0, eps=1e-5):
    """The kernel alone, behind PyTorch's forward pass."""

    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, bias, residual):
            ctx.save_for_backward(x, residual, weight, bias)
            return torch.empty_like(x)

        @staticmethod
        def backward(ctx, dy):
            dx, d_affine = norm_backward(dy, *ctx.saved_tensors, None, eps, centres, activation)
            return dx, *d_affine, dx if ctx.needs_input_grad[3] else None

    def exact(x, weight, bias, residual):
        x = x if residual is None else x + residual
        y = (
            reference.layer_norm(x, weight, bias, eps)
            if centres
            else reference.rms_norm(x, weight, eps) + bias
        )
        return ACTIVATIONS[activation](y) if activation else y

    return Norm.apply, exact


@pytest.mark.exercise("norm_backward")
@pytest.mark.parametrize("centres", [True, False], ids=["layer_norm", "rms_norm"])
@pytest.mark.parametrize(
    ("rows", "width", "dtype"),
    [(331, 67, FP32), (1063, 9, FP32), (5, 768, FP16), (5, 1500, FP16), (3, 5001, FP16)],
    ids=str,
)
def test_norm_gradients(rows, width, dtype, centres, device):
    x, weight, bias = randn(device, dtype, (rows, width), width, width)
    for shift, eps in (3, 0.1), (1000 if dtype == FP32 else 0, 1e-5):
        both_ways = through_norm_backward(centres, eps=eps)
        check_gradients(*both_ways, x + shift, weight, bias, None, reduction=rows + width)


@pytest.mark.exercise("norm_backward")
@pytest.mark.parametrize(("rows", "width"), [(9, 100), (2, 2500)], ids=["a pack each", "several"])
def test_norm_with_a_residual_and_an_activation(rows, width, device):
    inputs = randn(device, FP32, (rows, width), width, width, (rows, width))
    check_gradients(*through_norm_backward(True, activation=2), *inputs, reduction=4 * width)


@pytest.mark.exercise("norm_backward")
@pytest.mark.parametrize(("rows", "width"), [(3, 100), (2, 2500)], ids=["a pack each", "several"])
def test_norm_adds_a_skips_gradient(rows, width, device):
    dy, x, d_skip = randn(device, FP32, *[(rows, width)] * 3)
    dx, _ = norm_backward(dy, x, None, None, None, d_skip, 1e-5, True, 0)
    wanted = gradient_of(lambda x: torch.nn.functional.layer_norm(x, [width]), x, dy)
    torch.testing.assert_close(dx, wanted + d_skip)


@pytest.mark.exercise("norm_backward")
def test_rms_norm_never_divides_by_its_weight(device):
    x, weight = torch.tensor([[[3.0, 4.0]], [[0.0, 1.0]]], device=device)
    ones = torch.ones_like(x)
    dx, _ = norm_backward(ones, x, None, weight[0], None, 2 * ones, 0.0, False, 0)
    torch.testing.assert_close(dx.cpu() - 2, torch.tensor([[-0.13576, 0.10182]]), rtol=0, atol=1e-5)


@pytest.mark.emulator
@pytest.mark.exercise("norm_backward")
@pytest.mark.parametrize("shape", [(2**22 + 3, 768), (2**19 + 3, 5008)], ids=str)
def test_norm_gradients_at_full_size(shape):
    dy, x = (emulator.lazy_tensor(shape, FP16) for _ in range(2))
    check_full_size(lambda *rows: norm_backward(*rows, *[None] * 4, 1e-5, True, 0)[0], dy, x)


def test_norm_operators(device):
    x, weight, bias, residual = randn(device, FP32, (3, 4, 100), 100, 100, (3, 4, 100))
    check_gradients(*both("layer_norm"), x + 1e4, weight, bias, reduction=112)
    check_gradients(*both("layer_norm"), x, None, None, residual=residual, reduction=112)
    check_gradients(*both("rms_norm"), x, weight, residual=residual, reduction=112)
    check_gradients(*both("layer_norm_gelu"), x, weight, bias, reduction=400)


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_skip_connections_gradient_joins_the_norms(has_bias, device):
    x, weight, bias = randn(device, FP32, (5, 64), 64, 64)

    def block(ops, x, weight, bias):
        skip, normalised = ops.skip_and_norm(x, weight, bias, 1e-5)
        return 3 * skip + normalised

    inputs = x, weight, bias if has_bias else None
    check_gradients(partial(block, kernels), partial(block, reference), *inputs, reduction=69)


def test_rope(device):
    (x,) = randn(device, FP32, (2, 3, 5, 8))
    check_gradients(*both("rope"), x, torch.arange(5, device=device) * 3, reduction=64)


@pytest.mark.exercise("embedding_backward")
@pytest.mark.parametrize(
    ("length", "width", "dtype"),
    [(50, 7, FP32), (50, 264, FP16), (50, 1064, FP16), (1100, 8, FP32)],
    ids=str,
)
def test_embedding(length, width, dtype, device):
    """Some rows are used often, the first and the last too, and most never."""
    ids = torch.tensor([0, 3, 3, 41, 98], device=device)[torch.randint(5, (3, length))]
    (table,) = randn(device, dtype, (99, width))
    check_gradients(*both("embedding"), ids, table, reduction=ids.numel())
    if width == 7:
        (table,) = randn(device, dtype, (2063, width))
        check_gradients(*both("embedding"), 21 * ids + 4, table, reduction=ids.numel())


@pytest.mark.emulator
@pytest.mark.exercise("embedding_backward")
def test_embedding_at_full_size():
    """Each row but the last has one token, so the last block reads the end of d_out."""
    ids = torch.arange(7 * 2**18 + 3)
    d_out = emulator.lazy_tensor([len(ids), 4104], FP16)
    check_full_size(embedding_backward, d_out, ids, len(ids) + 1)
    few_ids, rows = torch.tensor([5, 2**21 + 1]), 2**21 + 3
    check_full_size(embedding_backward, torch.zeros(2, 4096, dtype=FP16), few_ids, rows)


@pytest.mark.parametrize("name", ["linear", "layer_norm", "mlp"])
def test_autograds_contracts(name, device):
    x, square, vector = randn(device, FP32, (3, 8), (8, 8), 8)
    others = {
        "linear": (square, vector),
        "layer_norm": (vector, vector),
        "mlp": (square, vector) * 2,
    }
    contracts.check_differentiable(getattr(kernels, name), x, *others[name])


def test_autocast_gives_each_input_a_gradient_of_its_own_dtype(device):
    x, weight, bias = (t.requires_grad_() for t in randn(device, FP32, (5, 16), (16, 16), 16))
    found = []
    for ops in (kernels, reference):
        with torch.autocast(device.type, FP16):
            y = ops.mlp(
                ops.layer_norm(ops.linear(x, weight), bias, bias), weight, bias, weight, None
            )
        found.append(torch.autograd.grad(y.float().square().mean(), (x, weight, bias)))
    for ours, theirs in zip(*found, strict=True):
        assert ours.dtype == FP32
        assert (ours - theirs).norm() < 0.01 * theirs.norm()
