"""The kernels around the matrix products: the batch, the activations, the loss and Adam."""

import pytest
import torch
import torch.nn.functional as F

from final.cifar import kernels
from final.cifar.engine import Images
from final.cifar.reference import normalize, pixel_moments
from utils.checking import compare

SLOPE = 0.01


def poisoned(shape, device, dtype=torch.float16):
    return torch.full(shape, torch.nan, dtype=dtype, device=device)


def counter(value, device):
    return torch.tensor(value, dtype=torch.int32, device=device)


@pytest.mark.parametrize(
    ("channels", "layout"), [(3, torch.contiguous_format), (8, torch.channels_last)]
)
def test_the_step_number_picks_the_batch(channels, layout, device):
    images, order = Images.random(7).to(device), torch.randperm(7)[:6].view(3, 2).to(device)
    batch = torch.zeros(2, channels, 32, 32).to(device, torch.float16, memory_format=layout)
    labels, moments = torch.zeros_like(images.labels[:2]), pixel_moments(device)
    source = images.pixels, images.labels, order, 3, counter(5, device)
    kernels.gather_batch(source, moments, batch, labels)
    exact = normalize(images.pixels[order[2]], moments.double())
    compare(batch[:, :3], exact, exact.half())
    assert not batch[:, 3:].any() and torch.equal(labels, images.labels[order[2]])


def test_leaky_relu_both_ways(device):
    x, gradient = torch.randn(2, 2056).half().to(device)
    for source, exact in (
        (x, F.leaky_relu(x.double(), SLOPE)),
        (gradient, gradient.double() * torch.where(x > 0, 1, SLOPE)),
    ):
        out = poisoned(x.shape, device)
        kernels.leaky_relu(source, x, SLOPE, out, len(x))
        compare(out, exact, exact.half())


def activated(product, bias, dropout):
    hidden = poisoned(product.shape, product.device)
    kernels.activate(product, bias, SLOPE, dropout, hidden, *product.shape)
    return hidden


def factors_of(dropout, shape, device):
    zeros = torch.zeros(shape, dtype=torch.float16, device=device)
    return activated(zeros, torch.ones(shape[1], device=device), dropout)


@pytest.mark.exercise("cifar_activate")
@pytest.mark.parametrize("probability", [0.5, 0.0])
@pytest.mark.parametrize("shape", [(37, 45), (1, 3), (128, 64), (1030, 3), (2, 1030)])
def test_activation_and_its_gradients(shape, probability, device):
    product, d_hidden = (torch.randn(shape).half().to(device) for _ in range(2))
    bias = torch.randn(shape[1]).to(device)
    # Within rounding of LeakyReLU's kink either slope is right, so no gradient is sent there.
    d_hidden *= (product + bias).abs() > 1e-4
    dropout = (probability, int(torch.randint(2**32, ())), counter(3, device))
    inputs = [each.double().requires_grad_() for each in (product, bias)]
    exact = F.leaky_relu(sum(inputs), SLOPE) * factors_of(dropout, shape, device)
    exact_d_product, exact_d_bias = torch.autograd.grad(exact, inputs, d_hidden.double())

    hidden = activated(product, bias, dropout)
    compare(hidden, exact.detach(), exact.detach().half())
    d_product, d_bias = poisoned(shape, device), poisoned(bias.shape, device, torch.float32)
    kernels.activate_backward(d_hidden, hidden, SLOPE, dropout, d_product, d_bias, *shape)
    compare(d_product, exact_d_product, exact_d_product.half())
    torch.testing.assert_close(d_bias.double(), exact_d_bias, rtol=1e-4, atol=1e-3)


@pytest.mark.exercise("cifar_activate")
def test_every_step_and_seed_draws_a_mask_of_its_own(device):
    seed, shape = int(torch.randint(2**31, ())), (64, 128)
    first, again, next_step, next_seed = (
        factors_of((0.75, seed + more, counter(step, device)), shape, device)
        for more, step in ((0, 0), (0, 0), (0, 1), (1, 0))
    )
    assert first.unique().tolist() == [0, 4] and torch.equal(first, again)
    assert (first > 0).float().mean().item() == pytest.approx(1 / 4, abs=0.03)
    for other in (next_step, next_seed, first.roll(1, 0), first.roll(1, 1)):
        assert (first * other > 0).float().mean().item() == pytest.approx(1 / 16, abs=0.02)
    product, bias = torch.randn(shape).half().to(device), torch.randn(shape[1]).to(device)
    exact = F.leaky_relu(product.double() + bias, SLOPE) * first
    compare(activated(product, bias, (0.75, seed, counter(0, device))), exact, exact.half())


def check_loss(images, spread, device):
    product = (spread * torch.randn(images, kernels.LOGIT_COLUMNS)).half().to(device)
    bias, labels = torch.randn(10).to(device), torch.randint(10, (images,)).to(device)
    inputs = [each.double().requires_grad_() for each in (product, bias)]
    loss = F.cross_entropy(inputs[0][:, :10] + inputs[1], labels)
    exact_d_product, exact_d_bias = torch.autograd.grad(64 * loss, inputs)

    d_product, d_bias = poisoned(product.shape, device), poisoned((10,), device, torch.float32)
    loss_sum = torch.tensor(2.0, device=device)
    kernels.cross_entropy(product, bias, labels.byte(), 64.0, d_product, d_bias, loss_sum, images)
    assert float(loss_sum) == pytest.approx(2 + loss.item(), rel=1e-4)
    torch.testing.assert_close(d_product.double(), exact_d_product, rtol=2e-3, atol=1e-2 / images)
    torch.testing.assert_close(d_bias.double(), exact_d_bias, rtol=1e-3, atol=1e-2)


@pytest.mark.exercise("cifar_loss")
@pytest.mark.parametrize("images", [128, 1, 37, 1100])
def test_loss_and_its_gradients(images, device):
    check_loss(images, 2, device)


@pytest.mark.exercise("cifar_loss")
def test_loss_of_huge_logits(device):
    check_loss(50, 2000, device)


def check_adam(count, dtype, device, overflowed=()):
    """Three steps at falling rates. The parameters at `overflowed` get no finite gradient."""
    start = torch.randn(count).to(device)
    exact = start.double().requires_grad_()
    optimizer = torch.optim.AdamW([exact], betas=(0.9, 0.99), eps=1e-3, weight_decay=0.1)
    state = start.clone(), torch.zeros_like(start), torch.zeros_like(start)
    rounded = poisoned((count,), device) if dtype == torch.float16 else None
    for step, rate in enumerate((0.1, 0.05, 0.02)):
        scaled = (8 * torch.randn(count)).to(device, dtype)
        exact.grad, optimizer.param_groups[0]["lr"] = scaled.double() / 32, rate
        optimizer.step()
        for index in overflowed:
            scaled[index] = (torch.inf, -torch.inf, torch.nan)[step]
        settings = torch.tensor(rate).to(device), counter(step, device), 0.9, 0.99, 1e-3, 0.1
        kernels.adam(state, scaled, rounded, (*settings, 1 / 32), count)

    moments = optimizer.state[exact]
    wanted = [each.detach().float() for each in (exact, moments["exp_avg"], moments["exp_avg_sq"])]
    for index in overflowed:
        wanted[0][index], wanted[1][index], wanted[2][index] = start[index], 0, 0
    torch.testing.assert_close(state, tuple(wanted), rtol=1e-4, atol=1e-5)
    assert rounded is None or torch.equal(rounded, state[0].half())


@pytest.mark.exercise("cifar_adam")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("count", [4108, 1500, 4])
def test_adam(count, dtype, device):
    check_adam(count, dtype, device)


@pytest.mark.exercise("cifar_adam")
def test_adam_passes_over_a_gradient_that_overflowed(device):
    check_adam(64, torch.float16, device, overflowed=(0, 17))
