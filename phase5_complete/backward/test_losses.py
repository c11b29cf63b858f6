"""`cross_entropy` and `linear_cross_entropy`."""

import math
from functools import partial

import pytest
import torch

import phase1_baseline as reference
from phase5_complete import cross_entropy, linear_cross_entropy
from phase5_complete.backward import linear_loss
from phase5_complete.backward.losses import CROSS_ENTROPY
from utils import emulator
from utils.checking import check
from utils.checking.gradients import check_gradients
from utils.testing import contracts
from utils.testing.full_size import check_full_size

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16


def targets(shape, classes, device):
    drawn = torch.randint(classes, shape)
    drawn.view(-1)[:3] = torch.tensor([0, -100, classes - 1])
    return drawn.to(device)


@pytest.mark.exercise("cross_entropy")
@pytest.mark.parametrize(
    ("rows", "classes", "dtype"),
    [(5, 1, FP32), (5, 10, FP32), (5, 1031, FP16), (5, 50257, BF16), (1031, 3, FP32)],
    ids=str,
)
def test_losses_and_gradients(rows, classes, dtype, device):
    inputs = 3 * torch.randn(rows, classes).to(device, dtype), targets([rows], classes, device)
    ours, theirs = (partial(f, reduction="none") for f in (cross_entropy, reference.cross_entropy))
    check(ours, theirs, *inputs, reduction=classes + 16)
    check_gradients(ours, theirs, *inputs, reduction=classes + 16)


@pytest.mark.exercise("cross_entropy")
@pytest.mark.parametrize(
    ("classes", "pitch", "no_class"), [(4099, 4112, 4099), (77, 128, 77), (77, 128, 2**32 + 3)]
)
def test_padded_rows_in_place(classes, pitch, no_class, device):
    """One launch, as `linear_cross_entropy` makes it. The last row's target is no class."""
    rows, ignored = 6, 1  # which is a class
    logits = 3 * torch.randn(rows, pitch).to(device, FP16)
    target, d_losses = targets([rows], classes, device), torch.randn(rows, 2, device=device)[:, 0]
    target[1], target[-1] = ignored, no_class
    gradient, losses = logits.clone(), torch.full((rows,), math.inf, device=device)
    gradient[1] = math.nan
    totals = torch.empty(rows, 2, device=device)
    CROSS_ENTROPY(
        gradient, target, losses, totals, gradient, d_losses, rows, classes, pitch, ignored
    )

    def exact_losses(logits):
        wide = logits.to(torch.promote_types(logits.dtype, FP32))
        return reference.cross_entropy(wide, target[:-1], ignore_index=ignored, reduction="none")

    def exact_gradient(logits):
        return torch.func.vjp(exact_losses, logits)[1](d_losses[:-1])[0]

    valid = logits[:-1, :classes]
    check(lambda _: losses[:-1], exact_losses, valid, reduction=classes)
    check(lambda _: gradient[:-1, :classes], exact_gradient, valid, reduction=classes)
    if len(stray := gradient[:-1, classes:][gradient[:-1, classes:] != 0]):
        pytest.fail(f"From `classes` to `pitch` the gradient is zeros, not {stray[0]:g}.")
    found = losses[-1].item(), gradient[-1, 0].item()
    if not all(map(math.isnan, found)):
        pytest.fail(f"A target that is no class gives a loss and a gradient of NaN, not {found}.")


@pytest.mark.exercise("cross_entropy")
@pytest.mark.parametrize("level", [0.0, 1e30, -1e30, -3e38])
def test_all_but_the_last_two_logits_are_minus_infinity(level, device):
    logits = torch.full((1, 40_000), -math.inf, device=device)
    logits[0, -2:] = level
    loss = cross_entropy(logits.requires_grad_(), torch.tensor([39_999], device=device))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    last = logits.grad[0, -3:].tolist()
    assert last == pytest.approx([0, 0.5, -0.5]), f"The gradient ends in {last}, not 0, 0.5, -0.5."


@pytest.mark.emulator
@pytest.mark.exercise("cross_entropy")
def test_full_size():
    logits, target = (
        emulator.lazy_tensor([143_001, 50_257], FP16),
        torch.zeros(143_001, dtype=torch.int64),
    )
    check_full_size(
        lambda *inputs: linear_loss.losses._losses(*inputs, -100)[0], logits, target, reads=[logits]
    )

    def gradient(logits, target):
        totals, d_losses = torch.ones(len(target), 2), torch.ones(len(target))
        return linear_loss.losses._d_logits(logits, target, totals, d_losses, -100)

    check_full_size(gradient, logits, target, reads=[logits])


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_reductions_and_leading_dimensions(reduction, device):
    logits, target = (
        torch.randn(9, 2, 3, device=device).permute(1, 2, 0),
        targets([2, 3], 9, device).abs() % 9,
    )
    ours, theirs = (
        partial(f, reduction=reduction, ignore_index=0)
        for f in (cross_entropy, reference.cross_entropy)
    )
    check(ours, theirs, logits, target.int(), reduction=64)
    check_gradients(ours, theirs, logits, target, reduction=64)


def head(rows, classes, width, dtype, device):
    x, weight = torch.randn(rows, width), torch.randn(classes, width) / width**0.5
    return x.to(device, dtype), weight.to(device, dtype), targets([rows], classes, device)


@pytest.mark.parametrize("is_fused", [False, True])
def test_every_target_ignored(is_fused, device):
    x, weight, target = head(4, 8, 8, FP32, device)
    inputs = [x.requires_grad_(), weight.requires_grad_()][: 1 + is_fused]
    loss = (linear_cross_entropy if is_fused else cross_entropy)(
        *inputs, torch.full_like(target, -100)
    )
    assert loss.isnan()
    assert not any(gradient.any() for gradient in torch.autograd.grad(loss, inputs))


@pytest.mark.parametrize("dtype", [FP32, FP16], ids=str)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_output_layer_and_the_loss(reduction, dtype, device):
    """More rows than one chunk has."""
    inputs = head(300, 77, 24, dtype, device)
    ours, theirs = (
        partial(f, reduction=reduction)
        for f in (linear_cross_entropy, reference.linear_cross_entropy)
    )
    check(ours, theirs, *inputs, reduction=400)
    check_gradients(ours, theirs, *inputs, reduction=400)


def test_many_chunks(device, monkeypatch):
    monkeypatch.setattr(linear_loss, "FEWEST_ROWS", 2)
    monkeypatch.setattr(linear_loss, "MOST_CHUNK_BYTES", 256)
    check_gradients(
        linear_cross_entropy, reference.linear_cross_entropy, *head(41, 11, 8, FP16, device)
    )


@pytest.mark.gpu
def test_a_quarter_of_the_logits_at_a_time(device):
    x, weight, target = head(8192, 32_000, 64, FP16, device)
    check_gradients(linear_cross_entropy, reference.linear_cross_entropy, x, weight, target)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    linear_cross_entropy(x.requires_grad_(), weight.requires_grad_(), target).backward()
    assert torch.cuda.max_memory_allocated() - before < 0.35 * 8192 * 32_000 * 2


def test_autograds_contracts(device):
    x, weight, target = head(4, 8, 8, FP32, device)
    contracts.check_differentiable(cross_entropy, x, target)
    contracts.check_differentiable(linear_cross_entropy, x, weight, target)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"target": torch.zeros(2)}, TypeError, "target must be int64 or int32"),
        ({"target": torch.zeros(3, dtype=torch.int64)}, ValueError, "target"),
        ({"target": torch.tensor([0, 5])}, IndexError, "5, which is none of the 5 classes"),
        ({"reduction": "max"}, ValueError, "reduction must be"),
        ({"ignore_index": 1.5}, TypeError, "ignore_index must be an integer"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        cross_entropy(**{"logits": torch.zeros(2, 5), "target": torch.tensor([0, 1])} | change)
