"""The kernels that fuse BatchNorm, LeakyReLU and pooling, against PyTorch's layers."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from final.cifar import kernels
from utils import emulator
from utils.build.errors import LaunchError
from utils.checking import compare
from utils.testing.full_size import check_threads_for

SLOPE, EPSILON, MOMENTUM = 0.01, 1e-5, 0.1
SHAPES = [
    (1, 8, 2, 2),
    (3, 32, 6, 10),
    (5, 128, 8, 8),
    (2, 256, 4, 2),
    (1030, 8, 2, 2),
    (1, 8, 2060, 2),
    (1, 8, 2, 2060),
    (17, 32, 32, 32),
    pytest.param((128, 32, 32, 32), marks=pytest.mark.gpu),
]


def stored(tensor, device):
    return tensor.to(device, torch.float16).permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def poisoned(like):
    return torch.full_like(like, torch.nan)


def random_layer(shape, device, tied=False):
    """z, and a weight of either sign and a bias. `tied` makes most windows hold equal values."""
    z = torch.randint(-2, 3, shape) if tied else 2 * torch.randn(shape)
    z = z + torch.randn(shape[1], 1, 1)
    weight = (0.5 + torch.rand(shape[1])) * torch.randn(shape[1]).sign()
    return stored(z, device), weight.to(device), torch.randn(shape[1]).to(device)


def statistics_of(z):
    variance, mean = torch.var_mean(z.double(), dim=(0, 2, 3), correction=0)
    return mean.float(), variance.float()


def reference(z, weight, bias):
    """The pooled tensor, and the z that won each window."""
    y = F.batch_norm(z, None, None, weight, bias, training=True, eps=EPSILON)
    pooled, places = F.max_pool2d(F.leaky_relu(y, SLOPE), 2, return_indices=True)
    return pooled, z.flatten(2).gather(2, places.flatten(2)).view_as(pooled)


def check_statistics(z):
    channels, device = z.shape[1], z.device
    running = [torch.rand(channels).to(device) for _ in range(2)]
    moved = [each.double() for each in running]
    F.batch_norm(z.double(), *moved, training=True, momentum=MOMENTUM)
    found = [poisoned(each) for each in running]
    parts = poisoned(kernels.new_parts(channels, device))
    kernels.batch_statistics(z, parts, *found, (*running, MOMENTUM))
    for ours, exact in zip(found + running, [*statistics_of(z), *moved], strict=True):
        torch.testing.assert_close(ours, exact.float(), rtol=1e-4, atol=2e-5)


def check_forward(z, weight, bias):
    exact, exact_winners = reference(z.double(), weight.double(), bias.double())
    pooled, winners = (poisoned(stored(exact, z.device)) for _ in range(2))
    kernels.norm_pool(z, (*statistics_of(z), weight, bias, EPSILON), SLOPE, pooled, winners)
    compare(pooled, exact, exact.half())
    # Two tiny values of z can give the same FP32 output, and then either may win.
    torch.testing.assert_close(winners.double(), exact_winners, rtol=0, atol=1e-5)


def check_backward(z, weight, bias):
    inputs = [each.double().requires_grad_() for each in (z, weight, bias)]
    pooled, winners = reference(*inputs)
    # Within rounding of LeakyReLU's kink either slope is right, so no gradient is sent there.
    gradient = stored(torch.randn(pooled.shape), z.device) * (pooled.abs() > 1e-5)
    gradient, winners = stored(gradient, z.device), stored(winners.detach(), z.device)
    exact_dz, *exact_sums = torch.autograd.grad(pooled, inputs, gradient.double())
    dz, sums = poisoned(z), [poisoned(weight), poisoned(bias)]
    norm = (*statistics_of(z), weight, bias, EPSILON)
    parts = poisoned(kernels.new_parts(len(weight), z.device))
    kernels.norm_pool_backward(z, (gradient, winners, SLOPE), norm, parts, *sums, dz)
    compare(dz, exact_dz, exact_dz.half())
    for ours, exact in zip(sums, exact_sums, strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=1e-4, atol=1e-5 * z.numel() ** 0.5)


@pytest.mark.exercise("cifar_statistics")
@pytest.mark.parametrize("shape", [*SHAPES, (65, 8, 32, 32)])  # the last has over 2^16 pixels
def test_statistics(shape, device):
    check_statistics(random_layer(shape, device)[0])


@pytest.mark.exercise("cifar_statistics")
def test_statistics_far_from_zero(device):
    check_statistics(stored(1000 + torch.randint(4, (4, 16, 8, 8)), device))


@pytest.mark.exercise("cifar_norm_pool")
@pytest.mark.parametrize("shape", SHAPES)
def test_forward(shape, device):
    check_forward(*random_layer(shape, device))


@pytest.mark.exercise("cifar_norm_pool")
@pytest.mark.emulator
def test_forward_stores_nothing_of_full_size(device):
    z, weight, bias = random_layer((2, 32, 8, 8), device)
    with emulator.counting() as launches:
        check_forward(z, weight, bias)
    assert len(launches) == 1, "BatchNorm, LeakyReLU and the pooling should be one kernel."
    assert launches[0].global_store_bytes <= z.nbytes / 2, "Store `pooled` and `winners` alone."


@pytest.mark.exercise("cifar_norm_pool")
@pytest.mark.emulator
def test_every_pack_has_a_thread(device):
    with emulator.listing_launches() as launches:
        check_forward(*random_layer((5, 32, 32, 32), device))
    check_threads_for(5 * 16 * 16 * 32 // 8, "packs of `pooled`", launches)


@pytest.mark.exercise("cifar_norm_pool_backward")
@pytest.mark.parametrize("shape", SHAPES)
def test_backward(shape, device):
    check_backward(*random_layer(shape, device))


@pytest.mark.exercise("cifar_norm_pool_backward")
def test_only_the_first_of_equal_pixels_gets_the_gradient(device):
    check_backward(*random_layer((3, 16, 4, 6), device, tied=True))


def test_any_shape(device):
    sides = st.integers(1, 5).map(lambda half: 2 * half)

    @settings(max_examples=6, derandomize=True, deadline=None)
    @given(st.tuples(st.integers(1, 4), st.sampled_from([8, 16, 64]), sides, sides))
    def holds(shape):
        z, weight, bias = random_layer(shape, device)
        check_statistics(z)
        check_forward(z, weight, bias)
        check_backward(z, weight, bias)

    holds()


@pytest.mark.parametrize(
    ("shape", "is_nhwc", "message"),
    [
        ((2, 24, 4, 4), True, "or 256 channels"),
        ((2, 8, 4, 3), True, "must be even"),
        ((0, 8, 4, 4), True, "between 1 and"),
        ((2, 8, 4, 4), False, "channels-last"),
    ],
)
def test_what_the_kernels_cannot_take_is_refused(shape, is_nhwc, message, device):
    z, weight, bias = random_layer(shape, device)
    norm = (bias, weight, weight, bias, EPSILON)
    with pytest.raises(LaunchError, match=message):
        kernels.norm_pool(z if is_nhwc else z.contiguous(), norm, SLOPE, z.clone(), z.clone())
